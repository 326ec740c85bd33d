/** A step as FX code. Only the lines in view are in the DOM. */

import { element, fill } from "../dom";
import type { Line, Selection } from "../protocol";
import type { Session } from "../state/session";

const LINE_HEIGHT = 19;
/** The lines in the DOM begin at a multiple of this, so that scrolling seldom redraws them. */
const PAGE = 100;
const HELD = 4 * PAGE;

function nodeOf([, , , node]: Line): Selection | null {
  return node;
}

/** The first line of each run of changed lines. */
function startsOfChanges(lines: Line[]): number[] {
  const starts = [];
  let inChange = false;
  for (const [index, [, , change]] of lines.entries()) {
    if (change !== null && !inChange) starts.push(index);
    inChange = change !== null;
  }
  return starts;
}

export class Listing {
  private readonly body = element("div");
  readonly element = element(
    "div.x-listing",
    { tabindex: 0, role: "group", "aria-label": "Code", hidden: true },
    this.body,
  );
  /** Called when the listing, or the change in view, is another. */
  onChange = () => {};
  changes: number[] = [];
  change = 0;
  private lines: Line[] = [];
  private first = 0;

  constructor(private readonly session: Session) {
    session.on("scene", () => this.show());
    session.on("selection", () => this.draw());
    this.element.addEventListener("scroll", () => {
      if (this.firstHeld() !== this.first) this.draw();
    });
  }

  nextChange(direction: 1 | -1): void {
    if (this.changes.length === 0) return;
    this.change = (this.change + direction + this.changes.length) % this.changes.length;
    this.scrollTo(this.changes[this.change] ?? 0);
    this.onChange();
  }

  /** Selects the node on the next or the previous line. */
  move(direction: 1 | -1): void {
    const stops = this.lines
      .map((line, index) => ({ line, index }))
      .filter(({ line }) => nodeOf(line) !== null);
    // A changed node has two lines. With nothing selected, it starts from the top of the view.
    const selected = stops.filter(({ line }) => this.isSelected(line));
    const topLine = this.element.scrollTop / LINE_HEIGHT;
    const after = selected.at(-1)?.index ?? topLine - 1;
    const before = selected.at(0)?.index ?? topLine + 1;
    const stop =
      direction > 0
        ? stops.find(({ index }) => index > after)
        : stops.findLast(({ index }) => index < before);
    if (!stop) return;
    this.session.select(nodeOf(stop.line));
    this.scrollTo(stop.index);
  }

  private show(): void {
    const lines = this.session.lines ?? [];
    this.element.hidden = !this.session.lines;
    if (lines !== this.lines) this.change = 0;
    this.lines = lines;
    this.changes = startsOfChanges(lines);
    this.body.style.height = `${lines.length * LINE_HEIGHT}px`;
    const selected = lines.findIndex((line) => this.isSelected(line));
    const [firstChange = 0] = this.changes;
    if (lines.length > 0) this.scrollTo(selected < 0 ? firstChange : selected);
    this.draw();
    this.onChange();
  }

  private scrollTo(line: number): void {
    const { scrollTop, clientHeight } = this.element;
    const top = line * LINE_HEIGHT;
    if (top < scrollTop || top + 3 * LINE_HEIGHT > scrollTop + clientHeight) {
      this.element.scrollTop = top - clientHeight / 3;
    }
  }

  private isSelected(line: Line): boolean {
    const node = nodeOf(line);
    const { selection } = this.session;
    if (!node || !selection) return false;
    return node.after === undefined
      ? node.before === selection.before
      : node.after === selection.after;
  }

  private firstHeld(): number {
    const pageInView = Math.floor(this.element.scrollTop / LINE_HEIGHT / PAGE);
    return Math.max(0, pageInView - 1) * PAGE;
  }

  private draw(): void {
    if (this.lines.length === 0 && !this.body.firstChild) return;
    this.first = this.firstHeld();
    this.body.style.paddingTop = `${this.first * LINE_HEIGHT}px`;
    const held = this.lines.slice(this.first, this.first + HELD);
    fill(this.body, ...held.map((line) => this.row(line)));
  }

  private row(line: Line): HTMLElement {
    const [sign, text, , node] = line;
    const row = element("div.x-line", { "data-sign": sign }, `${sign} ${text}`);
    if (this.isSelected(line)) row.setAttribute("aria-current", "true");
    row.addEventListener("click", () => {
      // A drag that marks text for copying must not redraw it.
      const hasMarkedText = String(getSelection()) !== "";
      if (node && !hasMarkedText) this.session.select(node);
    });
    return row;
  }
}
