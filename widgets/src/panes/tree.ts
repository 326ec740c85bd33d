/** The tree of steps. Of a long one, only the rows in view are in the DOM. */

import { arrange, assign, button, dotted, element, fill, icon, plural } from "../dom";
import type { Step } from "../protocol";
import type { Session } from "../state/session";
import { hasContent, type Row } from "../state/steps";
import { counts } from "./spans";

const ROW_HEIGHT = 26;
const HELD_WHOLE = 200;
const FITTING_ROWS = 24;
/** The rows in the DOM begin at a multiple of this, so that scrolling seldom redraws them. */
const PAGE = 20;
/** The id of the overview's row. */
const OVERVIEW = -1;
const KEPT = "Its input is kept: select a node to see its values";
const SKIPPED = "Left out by gs.skip";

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
  private held = new Map<string, HTMLElement>();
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
      session.filterSteps({ name: filter.value.trim() });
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
    const showAll = () => session.filterSteps({ touching: undefined });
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
      this.held.clear();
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
    const position = this.position();
    const { scrollTop, clientHeight } = this.scroller;
    if (position < 0 || clientHeight === 0) return;
    const top = position * ROW_HEIGHT;
    // A row that is in view stays where it is, since the pointer may be on it.
    if (top >= scrollTop && top + ROW_HEIGHT <= scrollTop + clientHeight) return;
    // A near row is scrolled in with one more row beside it, and a distant one is centred.
    const justInView = top < scrollTop ? top - ROW_HEIGHT : top + 2 * ROW_HEIGHT - clientHeight;
    const isDistant = Math.abs(justInView - scrollTop) > 3 * ROW_HEIGHT;
    this.scroller.scrollTop = isDistant ? top - clientHeight / 2 : justInView;
    if (this.firstHeld() !== this.first) this.draw();
  }

  private position(): number {
    return this.rows.findIndex((row) => row.id === this.cursor);
  }

  private update(): void {
    const { list, place, opening } = this.session;
    this.rows = list.rows(place.step);
    if (opening.overview && !list.filtered) this.rows.unshift({ id: OVERVIEW, depth: 0 });
    this.draw();
  }

  private firstHeld(): number {
    if (this.rows.length <= HELD_WHOLE) return 0;
    const top = Math.min(this.scroller.scrollTop / ROW_HEIGHT, this.rows.length - 1);
    return Math.max(0, Math.floor(top / PAGE) - 1) * PAGE;
  }

  private draw(): void {
    this.first = this.firstHeld();
    const inView = innerHeight / ROW_HEIGHT;
    const count = this.rows.length <= HELD_WHOLE ? HELD_WHOLE : inView + 2 * PAGE + 5;
    this.body.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.body.style.paddingTop = `${this.first * ROW_HEIGHT}px`;
    const old = this.held;
    this.held = new Map();
    for (const row of this.rows.slice(this.first, this.first + count)) {
      const key = `${row.id} ${this.session.list.open.has(row.id)}`;
      const made = old.get(key) ?? this.row(row);
      const selected = this.isSelected(row.id);
      if (made.ariaSelected !== String(selected)) assign(made, { "aria-selected": selected });
      made.classList.toggle("x-cursor", row.id === this.cursor);
      this.held.set(key, made);
    }
    if (this.rows.length > 0) arrange(this.body, [...this.held.values()]);
    else arrange(this.body, [element("p.x-empty", {}, "No step matches.")]);
    assign(this.scroller, { "aria-activedescendant": `step-${this.cursor}` });
  }

  /** Whether a row is the step on show, or in the range on show. */
  private isSelected(id: number): boolean {
    const { list, place, onOverview } = this.session;
    if (onOverview) return id === OVERVIEW;
    return !list.precedes(id, place.first ?? place.step) && !list.precedes(place.step, id);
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
    if (id === OVERVIEW) return this.overviewRow();
    const { list } = this.session;
    const entry = list.entries[id] as Step;
    const isOpen = list.open.has(id) || list.filtered;
    const note = dotted([this.methodToName(entry), entry.note]);
    const number = list.isStep(id) ? `step ${id}` : undefined;
    const row = element("div.x-row", {
      role: "treeitem",
      id: `step-${id}`,
      title: dotted([number, entry.label, note, entry.name]),
      "data-step": list.isStep(id) ? id : undefined,
      "aria-level": depth + 1,
      "aria-expanded": list.opens(id) ? isOpen : undefined,
    });
    row.style.paddingLeft = `${4 + depth * 12}px`;

    const caret = element("span.x-fold");
    if (list.opens(id)) caret.append(icon("caret"));
    const label = element("span.x-label", {}, entry.label);
    if (!hasContent(entry) && !list.marks[id]) label.classList.add("x-muted");
    if (note) label.append(element("span.x-aside", {}, ` · ${note}`));
    row.append(caret, label);
    // A closed row has the gravest mark of all the rows in it.
    const mark = isOpen ? entry.mark : list.marks[id];
    if (mark) {
      row.append(
        element(`span.x-mark.x-${mark}`, { role: "img", "aria-label": mark, title: mark }),
      );
    }
    if (entry.gap) row.append(element("span.x-gap", { title: "Not wholly recorded" }, "gap"));
    if (entry.kept) row.append(element("span.x-kept", { title: KEPT }, "kept"));
    if (entry.skipped) row.append(element("span.x-skipped", { title: SKIPPED }, "skipped"));
    row.append(counts(entry));
    row.addEventListener("click", (event) => {
      this.click(id, caret.contains(event.target as Node), event.shiftKey);
    });
    return row;
  }

  /** A row names its method where several are listed and nothing else says which it is. */
  private methodToName({ method, label, parent }: Step): string | undefined {
    const { list, opening } = this.session;
    if (opening.methods.length < 2 || list.method) return undefined;
    const ofParent = parent === undefined ? undefined : list.entries[parent]?.method;
    return method === label || method === ofParent ? undefined : method;
  }

  private click(id: number, onCaret: boolean, extend: boolean): void {
    const { list, place, onOverview } = this.session;
    const isOnShow = !onOverview && id === place.step && place.first === undefined;
    const opens = list.opens(id);
    if (!list.isStep(id) || (opens && (isOnShow || onCaret))) {
      this.fold(id);
      return;
    }
    if (!extend) list.open.add(id);
    this.visit(id, extend);
    if (!opens) this.onChoose();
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
    if (open.has(id)) open.delete(id);
    else open.add(id);
    this.cursor = id;
    this.update();
  }

  private key(event: KeyboardEvent): void {
    if (event.key === "Enter" || event.key === " ") {
      this.fold(this.cursor);
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      const position = this.position();
      const direction = event.key === "ArrowDown" ? 1 : -1;
      const target = this.rows[position < 0 ? 0 : position + direction];
      if (target) this.visit(target.id, event.shiftKey);
    } else {
      return;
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
    made.hidden = quiet === 0 || session.opening.steps.some((step) => step.absent);
  };
  box.addEventListener("change", () => session.filterSteps({ everything: box.checked }));
  session.on("steps", update);
  update();
  return made;
}
