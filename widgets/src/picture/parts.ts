/** Holds in the DOM only those parts of a picture that are in view, in their painting order. */

import { arrange, shape } from "../dom";
import type { Picture, Rect } from "../protocol";
import { contains, overlaps, sizeOf } from "../rects";

/** A picture of no more parts is held whole, so that assistive tools can reach all of it. */
const FEW = 500;
/** With more than this in view, a frame takes too long at any zoom. */
const TOO_MANY = 2500;
/** Below this zoom no text can be made out, so a crowded picture loses nothing as an outline. */
const FAR = 0.22;

export class Parts {
  readonly element = shape("g");
  private parts: Picture["parts"] = [];
  private held = new Map<number, Element>();
  private covered?: Rect;

  reset(parts: Picture["parts"]): void {
    this.parts = parts;
    this.hold([]);
    this.covered = undefined;
  }

  /** False if the view is too far out for the parts; none is held then. */
  cover(window: Rect, scale: number): boolean {
    const { covered, parts } = this;
    if (parts.length <= FEW) {
      if (!covered) this.hold([...parts.keys()]);
      this.covered = window;
      return true;
    }
    const [x, y, width, height] = window;
    // After zooming in, much of what is held is no longer needed.
    if (covered && contains(covered, window) && sizeOf(covered).height < 2 * height) return true;
    const area: Rect = [x - width / 4, y - height / 4, width * 1.5, height * 1.5];
    const wanted: number[] = [];
    parts.forEach(([rect], index) => {
      if (overlaps(area, rect)) wanted.push(index);
    });
    const far = wanted.length > (scale < FAR ? FEW : TOO_MANY);
    this.hold(far ? [] : wanted);
    this.covered = far ? undefined : area;
    return !far;
  }

  private markupOf(index: number): string {
    const [, markup] = this.parts[index] as Picture["parts"][number];
    return markup;
  }

  private hold(wanted: number[]): void {
    const fresh = wanted.filter((index) => !this.held.has(index));
    // The markup is the painter's own, with users' text escaped.
    const parsed = shape("g");
    parsed.innerHTML = fresh.map((index) => `<g>${this.markupOf(index)}</g>`).join("");
    const elements = [...parsed.children];
    for (const [position, index] of fresh.entries())
      this.held.set(index, elements[position] as Element);
    this.held = new Map(wanted.map((index) => [index, this.held.get(index) as Element]));
    arrange(this.element, [...this.held.values()]);
  }
}
