/** A step as FX code. Only the lines in view are in the DOM. */

import { element, fill } from "../dom";
import type { Line } from "../protocol";
import type { Session } from "../state/session";

const LINE_HEIGHT = 19;
const HELD = 400;

export class Listing {
  private readonly body = element("div");
  readonly element = element(
    "div.x-listing",
    { tabindex: 0, role: "group", "aria-label": "Code", hidden: true },
    this.body,
  );
  /** Called when the listing, or the change in view, is another. */
  onChange = () => {};
  /** The first line of each run of changed lines. */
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
    if (!this.changes.length) return;
    this.change = (this.change + direction + this.changes.length) % this.changes.length;
    this.scrollTo(this.changes[this.change] ?? 0);
    this.onChange();
  }

  /** Selects the node on the next or the previous line. */
  move(direction: 1 | -1): void {
    const nodes = this.lines.flatMap((line, at) => (line[3] ? at : []));
    const selected = nodes.filter((at) => this.isSelected(this.lines[at]));
    const top = this.element.scrollTop / LINE_HEIGHT - 1;
    const at =
      direction > 0
        ? nodes.find((other) => other > (selected.at(-1) ?? top))
        : nodes.findLast((other) => other < (selected[0] ?? top + 2));
    if (at === undefined) return;
    this.session.select(this.lines[at]?.[3] ?? null);
    this.scrollTo(at);
  }

  private show(): void {
    const lines = this.session.lines ?? [];
    this.element.hidden = !this.session.lines;
    if (lines !== this.lines) this.change = 0;
    this.lines = lines;
    this.changes = lines.flatMap((line, at) => (line[2] && !lines[at - 1]?.[2] ? at : []));
    this.body.style.height = `${lines.length * LINE_HEIGHT}px`;
    const selected = lines.findIndex((line) => this.isSelected(line));
    if (lines.length) this.scrollTo(selected < 0 ? (this.changes[0] ?? 0) : selected);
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

  private isSelected(line?: Line): boolean {
    const [node, { selection }] = [line?.[3], this.session];
    if (!node || !selection) return false;
    return node.after === undefined
      ? node.before === selection.before
      : node.after === selection.after;
  }

  private firstHeld(): number {
    return Math.max(0, Math.floor(this.element.scrollTop / LINE_HEIGHT / 100) * 100 - 100);
  }

  private draw(): void {
    if (!this.lines.length && !this.body.firstChild) return;
    this.first = this.firstHeld();
    this.body.style.paddingTop = `${this.first * LINE_HEIGHT}px`;
    const rows = this.lines.slice(this.first, this.first + HELD).map((line) => {
      const [sign, text, , node] = line;
      const attributes = { "data-sign": sign, "aria-current": this.isSelected(line) || undefined };
      const row = element("div.x-line", attributes, `${sign} ${text}`);
      // A drag that marks text for copying must not redraw it.
      row.addEventListener(
        "click",
        () => node && !String(getSelection()) && this.session.select(node),
      );
      return row;
    });
    fill(this.body, ...rows);
  }
}
