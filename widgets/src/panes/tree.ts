/** The tree of steps. Of a long one, only the rows in view are in the DOM. */

import { arrange, assign, button, element, fill, icon, plural } from "../dom";
import type { Session } from "../state/session";
import type { Row } from "../state/steps";
import { counts } from "./spans";

const ROW_HEIGHT = 26;
const HELD_WHOLE = 200;
const FITTING_ROWS = 20;

export class Tree {
  private readonly body = element("div.x-rows", { role: "none" });
  private readonly scroller = element(
    "div.x-tree",
    { role: "tree", "aria-label": "Steps", tabindex: 0 },
    this.body,
  );
  private readonly chip = element("div.x-chip");
  readonly element: HTMLElement;
  private rows: Row[] = [];
  /** The rows in the DOM, which are kept from step to step to spare their layout. */
  private made = new Map<string, HTMLElement>();
  private first = 0;

  constructor(private readonly session: Session) {
    const filter = element("input", {
      type: "search",
      placeholder: "Filter steps",
      "aria-label": "Filter steps",
    });
    filter.addEventListener("input", () => {
      session.relist((list) => Object.assign(list, { name: filter.value.trim() }));
    });
    filter.addEventListener("keydown", (event) => {
      const [step] = session.list.stops;
      if (step === undefined || !["Enter", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      session.go({ step });
      this.scroller.focus();
    });
    this.element = element(
      "nav.x-steps",
      { "aria-label": "Step tree" },
      filter,
      this.chip,
      this.scroller,
    );
    this.scroller.addEventListener("scroll", () => {
      if (this.firstHeld() !== this.first) this.draw();
    });
    this.scroller.addEventListener("keydown", (event) => this.key(event));
    session.list.unfold(FITTING_ROWS, session.place.step);
    session.on("steps", () => this.update());
    session.on("place", () => {
      this.update();
      this.scrollToCurrent();
    });
  }

  scrollToCurrent(): void {
    const at = this.position();
    const { scrollTop, clientHeight } = this.scroller;
    if (at < 0 || !clientHeight) return;
    const top = at * ROW_HEIGHT;
    const [least, most] = [top + 2 * ROW_HEIGHT - clientHeight, top - ROW_HEIGHT];
    const distant = scrollTop < least - 3 * ROW_HEIGHT || scrollTop > most + 3 * ROW_HEIGHT;
    // A row under the pointer stays where it is.
    if (top >= scrollTop && top + ROW_HEIGHT <= scrollTop + clientHeight) return;
    this.scroller.scrollTop = distant ? top - clientHeight / 2 : scrollTop < least ? least : most;
    if (this.firstHeld() !== this.first) this.draw();
  }

  private position(): number {
    return this.rows.findIndex((row) => "step" in row && row.step === this.session.place.step);
  }

  private update(): void {
    const { list, place } = this.session;
    this.rows = list.rows(place.step);
    this.chip.hidden = !list.touching;
    const clear = () => this.session.relist(() => Object.assign(list, { touching: undefined }));
    fill(
      this.chip,
      element("span", {}, `Steps that touch ${list.touching?.path}`),
      button(icon("close"), clear, { class: "x-bare", "aria-label": "Show all steps" }),
    );
    this.draw();
  }

  private firstHeld(): number {
    if (this.rows.length <= HELD_WHOLE) return 0;
    const top = Math.min(this.scroller.scrollTop / ROW_HEIGHT, this.rows.length - 1);
    return Math.max(0, Math.floor(top / 20) * 20 - 20);
  }

  private draw(): void {
    this.first = this.firstHeld();
    const held = this.rows.length <= HELD_WHOLE ? HELD_WHOLE : 45 + innerHeight / ROW_HEIGHT;
    this.body.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.body.style.paddingTop = `${this.first * ROW_HEIGHT}px`;
    const { list, place } = this.session;
    const old = this.made;
    this.made = new Map();
    for (const row of this.rows.slice(this.first, this.first + held)) {
      const key =
        "step" in row
          ? `${row.step} ${list.open.has(row.step) || list.filtered}`
          : String(row.quiet);
      const made =
        old.get(key) ??
        ("step" in row ? this.stepRow(row.step, row.depth) : this.quietRow(row.quiet));
      made.style.paddingLeft = `${4 + row.depth * 12}px`;
      if ("step" in row) {
        const selected = row.step <= place.step && row.step >= (place.first ?? place.step);
        assign(made, { "aria-selected": selected });
      }
      this.made.set(key, made);
    }
    arrange(
      this.body,
      this.rows.length ? [...this.made.values()] : [element("p.x-empty", {}, "No step matches.")],
    );
    assign(this.scroller, { "aria-activedescendant": `step-${this.session.place.step}` });
  }

  private stepRow(index: number, depth: number): HTMLElement {
    const { session } = this;
    const { list } = session;
    const step = list.steps[index];
    if (!step) return element("div");
    const parent = list.children(index).length > 0;
    const open = list.open.has(index) || list.filtered;
    const mark = open ? step.mark : list.marks[index];
    const caret = element("span.x-fold", {}, parent && icon("caret"));
    const row = element(
      "div.x-row",
      {
        role: "treeitem",
        id: `step-${index}`,
        title: step.label,
        "data-step": index,
        "aria-level": depth + 1,

        "aria-expanded": parent ? open : undefined,
      },
      caret,
      element(
        step.counts || step.plain || list.marks[index] ? "span.x-label" : "span.x-label.x-muted",
        {},
        step.label,
      ),
      mark && element(`span.x-mark.x-${mark}`, { role: "img", "aria-label": mark, title: mark }),
      step.gap && element("span.x-gap", { title: "Not wholly recorded" }, "gap"),
      counts(step),
    );
    row.addEventListener("click", (event) => {
      const { place } = session;
      if (parent && caret.contains(event.target as Node)) this.fold(index);
      else if (event.shiftKey) session.extend(index);
      else if (parent && index === place.step && place.first === undefined) this.fold(index);
      else {
        if (parent) list.open.add(index);
        session.go({ step: index });
      }
    });
    return row;
  }

  private quietRow(quiet: number[]): HTMLElement {
    const show = () =>
      this.session.relist((list) => {
        for (const step of quiet) list.asked.add(step);
      });
    const how = this.session.opening.history ? "changed nothing" : "with no difference";
    const text = `${plural(quiet.length, "step")} ${how}`;
    const made = button(text, show, { class: "x-row x-quiet", tabindex: -1, title: "Show them" });
    made.addEventListener("pointerdown", (event) => event.preventDefault());
    made.prepend(element("span.x-fold"));
    return made;
  }

  private fold(index: number): void {
    const { open } = this.session.list;
    if (!open.delete(index)) open.add(index);
    this.update();
  }

  private key(event: KeyboardEvent): void {
    const { session } = this;
    const steps = this.rows.flatMap((row) => ("step" in row ? row.step : []));
    const { step } = session.place;
    const targets: Record<string, number | undefined> = {
      ArrowDown: steps.find((other) => other > step),
      ArrowUp: steps.findLast((other) => other < step),
    };
    const target = targets[event.key];
    if (event.key === "Enter" || event.key === " ") this.fold(step);
    else if (!(event.key in targets)) return;
    else if (target !== undefined && event.shiftKey) session.extend(target);
    else if (target !== undefined) session.go({ step: target });
    event.preventDefault();
    event.stopPropagation();
  }
}
