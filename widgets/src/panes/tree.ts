/** The tree of steps. Of a long one, only the rows in view are in the DOM. */

import { arrange, assign, button, element, fill, icon, plural } from "../dom";
import type { Step } from "../protocol";
import type { Session } from "../state/session";
import type { Row } from "../state/steps";
import { counts } from "./spans";

const ROW_HEIGHT = 26;
const HELD_WHOLE = 200;
const FITTING_ROWS = 24;
const OVERVIEW = -1;

export class Tree {
  /** Called when the user has clicked a step that has none inside it. */
  onChoose = () => {};
  private readonly body = element("div.x-rows", { role: "none" });
  private readonly scroller = element(
    "div.x-tree",
    { role: "tree", "aria-label": "Steps", tabindex: 0 },
    this.body,
  );
  private readonly chip = element("div.x-chip", { hidden: true });
  readonly element: HTMLElement;
  private rows: Row[] = [];
  /** The rows in the DOM, which are kept from step to step to spare their layout. */
  private made = new Map<string, HTMLElement>();
  private first = 0;
  /** The row that the keys move from: the step, a range's moving end, or a shared row. */
  private cursor = 0;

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
      quietSwitch(session),
    );
    this.scroller.addEventListener("scroll", () => {
      if (this.firstHeld() !== this.first) this.draw();
    });
    this.scroller.addEventListener("keydown", (event) => this.key(event));
    const showAll = () => session.relist((list) => Object.assign(list, { touching: undefined }));
    const clear = button(icon("close"), showAll, {
      class: "x-bare",
      "aria-label": "Show all steps",
    });
    session.list.unfold(FITTING_ROWS, session.place.step);
    session.on("steps", () => {
      const { name, touching } = session.list;
      if (name !== filter.value.trim()) filter.value = name;
      this.chip.hidden = !touching;
      fill(this.chip, element("span", {}, `Steps that touch ${touching?.path}`), clear);
      this.made.clear();
      this.update();
    });
    session.on("place", () => {
      const { first, step } = session.place;
      if (session.onOverview) this.cursor = OVERVIEW;
      else if (this.cursor !== first) this.cursor = step;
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
    return this.rows.findIndex((row) => row.id === this.cursor);
  }

  private update(): void {
    const { list, place, opening } = this.session;
    const first = opening.overview && !list.filtered ? [{ id: OVERVIEW, depth: 0 }] : [];
    this.rows = [...first, ...list.rows(place.step)];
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
    const { list, place, onOverview } = this.session;
    const old = this.made;
    this.made = new Map();
    for (const row of this.rows.slice(this.first, this.first + held)) {
      const key = `${row.id} ${list.open.has(row.id)}`;
      const made = old.get(key) ?? (row.id === OVERVIEW ? this.overviewRow() : this.row(row));
      const selected = onOverview
        ? row.id === OVERVIEW
        : !list.precedes(place.step, row.id) && !list.precedes(row.id, place.first ?? place.step);
      if (made.ariaSelected !== String(selected)) assign(made, { "aria-selected": selected });
      made.classList.toggle("x-cursor", row.id === this.cursor);
      this.made.set(key, made);
    }
    arrange(
      this.body,
      this.rows.length ? [...this.made.values()] : [element("p.x-empty", {}, "No step matches.")],
    );
    assign(this.scroller, { "aria-activedescendant": `step-${this.cursor}` });
  }

  private overviewRow(): HTMLElement {
    const row = element(
      "div.x-row",
      { role: "treeitem", id: `step-${OVERVIEW}`, "aria-level": 1, style: "padding-left: 22px" },
      element("span.x-label", {}, "Overview"),
    );
    row.addEventListener("click", () => {
      this.session.showOverview();
      this.onChoose();
    });
    return row;
  }

  private row({ id, depth }: Row): HTMLElement {
    const { session } = this;
    const { list } = session;
    const entry = list.entries[id] as Step;
    const { label, method, parent } = entry;
    const [isStep, opens] = [list.isStep(id), list.opens(id)];
    const open = list.open.has(id) || list.filtered;
    const mark = open ? entry.mark : list.marks[id];
    const several = session.opening.methods.length > 1 && !list.method;
    const newMethod = several && method !== label && method !== list.entries[parent ?? -1]?.method;
    const note = [newMethod && method, entry.note].filter(Boolean).join(" · ");
    const caret = element("span.x-fold", {}, opens && icon("caret"));
    const row = element(
      "div.x-row",
      {
        role: "treeitem",
        id: `step-${id}`,
        title: [isStep && `step ${id}`, label, note, entry.name].filter(Boolean).join(" · "),
        "data-step": isStep ? id : undefined,
        "aria-level": depth + 1,
        "aria-expanded": opens ? open : undefined,
      },
      caret,
      element(
        entry.counts || entry.plain || entry.remarked || list.marks[id]
          ? "span.x-label"
          : "span.x-label.x-muted",
        {},
        label,
        note && element("span.x-aside", {}, ` · ${note}`),
      ),
      mark && element(`span.x-mark.x-${mark}`, { role: "img", "aria-label": mark, title: mark }),
      entry.gap && element("span.x-gap", { title: "Not wholly recorded" }, "gap"),
      counts(entry),
    );
    row.style.paddingLeft = `${4 + depth * 12}px`;
    row.addEventListener("click", (event) => {
      const { place } = session;
      const again = !session.onOverview && id === place.step && place.first === undefined;
      if (!isStep || (opens && (again || caret.contains(event.target as Node)))) this.fold(id);
      else {
        if (!event.shiftKey) list.open.add(id);
        this.visit(id, event.shiftKey);
        if (!opens) this.onChoose();
      }
    });
    return row;
  }

  private visit(id: number, extend: boolean): void {
    this.cursor = id;
    if (id === OVERVIEW) this.session.showOverview();
    else if (!this.session.list.isStep(id)) {
      this.draw();
      this.scrollToCurrent();
    } else if (extend) this.session.extend(id);
    else this.session.go({ step: id });
  }

  private fold(id: number): void {
    const { open } = this.session.list;
    if (!open.delete(id)) open.add(id);
    this.cursor = id;
    this.update();
  }

  private key(event: KeyboardEvent): void {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" || event.key === " ") this.fold(this.cursor);
    else if (by === undefined) return;
    else {
      const at = this.position();
      const target = this.rows[at < 0 ? 0 : at + by];
      if (target) this.visit(target.id, event.shiftKey);
    }
    event.preventDefault();
    event.stopPropagation();
  }
}

/** The switch at the tree's foot. */
function quietSwitch(session: Session): HTMLElement {
  const box = element("input", { type: "checkbox" });
  const text = element("span");
  const made = element("label.x-quiet", {}, box, text);
  const update = () => {
    const { quiet, everything } = session.list;
    const how = session.opening.history ? "that changed nothing" : "with no difference";
    text.textContent = `show ${plural(quiet, "step")} ${how}`;
    box.checked = everything;
    made.hidden = !quiet || session.opening.steps.some((step) => step.absent);
  };
  box.addEventListener("change", () =>
    session.relist((list) => Object.assign(list, { everything: box.checked })),
  );
  session.on("steps", update);
  update();
  return made;
}
