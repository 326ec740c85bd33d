/** The geometry of panning and zooming: a point of the picture is at `point * scale + offset`. */

import { clamp } from "../dom";
import type { Picture, Rect } from "../protocol";
import { edgesOf, sizeOf, union } from "../rects";

const MARGIN = 20;
const READABLE = 0.85;
/** Seeing the whole picture, or its whole width, is worth somewhat smaller text. */
const LEGIBLE = 0.7;
const CLOSEST = 3;

/** On one axis: centres what fits into the room, and else lets no gap open at either end. */
function withoutWaste(offset: number, size: number, room: number): number {
  if (size <= room - 2 * MARGIN) return (room - size) / 2;
  return clamp(offset, room - size - MARGIN, MARGIN);
}

/** On one axis: how far something must move to come into view. */
function shiftIntoView(start: number, size: number, room: number): number {
  if (start >= 0 && start + size <= room) return 0;
  const farthest = Math.max(MARGIN, room - size - 2 * MARGIN);
  return clamp(start, MARGIN, farthest) - start;
}

export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  bounds: Rect = [0, 0, 1, 1];
  outline: Picture["outline"] = [];

  /** The part of the picture that is in view. */
  get window(): Rect {
    const { x, y, scale } = this;
    return [-x / scale, -y / scale, this.width / scale, this.height / scale];
  }

  toScreen([x, y, width, height]: Rect): Rect {
    const { scale } = this;
    return [x * scale + this.x, y * scale + this.y, width * scale, height * scale];
  }

  /** Moves the picture, but never quite out of sight. */
  moveTo(x: number, y: number): void {
    const { width, height } = sizeOf(this.toScreen(this.bounds));
    this.x = clamp(x, 2 * MARGIN - width, this.width - 2 * MARGIN);
    this.y = clamp(y, 2 * MARGIN - height, this.height - 2 * MARGIN);
  }

  zoom(factor: number, x = this.width / 2, y = this.height / 2): void {
    const scale = clamp(this.scale * factor, Math.min(0.2, this.scaleFor(this.bounds)), CLOSEST);
    const ratio = scale / this.scale;
    this.scale = scale;
    this.moveTo(x - (x - this.x) * ratio, y - (y - this.y) * ratio);
  }

  centre([x, y, width, height]: Rect): void {
    this.x = this.width / 2 - (x + width / 2) * this.scale;
    this.y = this.height / 2 - (y + height / 2) * this.scale;
  }

  fit(): void {
    this.scale = Math.min(1, this.scaleFor(this.bounds));
    this.centre(this.bounds);
  }

  /** Shows `target` at a readable zoom: the whole picture if that is readable, else its start. */
  open(target?: Rect): void {
    if (this.scaleFor(this.bounds) >= LEGIBLE) {
      this.fit();
      return;
    }
    const { width } = sizeOf(this.bounds);
    const forWholeWidth = (this.width - 2 * MARGIN) / width;
    const forTarget = target ? clamp(this.scaleFor(target), READABLE, 1) : 1;
    this.scale = forWholeWidth >= LEGIBLE ? Math.min(forWholeWidth, forTarget) : READABLE;
    this.frame(target ?? [0, 0, width, 0]);
  }

  /** Centres `target`, or its top if it is too tall, and wastes no room beyond the picture. */
  frame(target: Rect): void {
    this.centre(target);
    this.y = Math.max(this.y, 2 * MARGIN - edgesOf(target).top * this.scale);
    const { width, height } = sizeOf(this.toScreen(this.bounds));
    this.x = withoutWaste(this.x, width, this.width);
    this.y = withoutWaste(this.y, height, this.height);
    if (width <= this.width) return;
    // A picture may be wide only further down: what is at this height is what counts.
    const boxes = this.boxesAtThisHeight();
    if (boxes.length === 0) return;
    const { left, right } = edgesOf(boxes.reduce(union, target));
    const start = left * this.scale;
    this.x = withoutWaste(this.x + start, (right - left) * this.scale, this.width) - start;
  }

  private boxesAtThisHeight(): Rect[] {
    const view = edgesOf(this.window);
    const boxes = [];
    for (const [rect, kind] of this.outline) {
      const { top, bottom } = edgesOf(rect);
      if (kind !== "group" && top < view.bottom && bottom > view.top) boxes.push(rect);
    }
    return boxes;
  }

  /** Pans no further than it takes to bring `target` into view. */
  include(target: Rect): void {
    const [x, y, width, height] = this.toScreen(target);
    this.x += shiftIntoView(x, width, this.width);
    this.y += shiftIntoView(y, height, this.height);
  }

  /** Pans so that `target` appears where `former` does now. */
  pin(target: Rect, former: Rect, by: "centre" | "corner"): void {
    const share = by === "centre" ? 0.5 : 0;
    const [x, y, width, height] = target;
    const [formerX, formerY, formerWidth, formerHeight] = former;
    this.x += (formerX - x + (formerWidth - width) * share) * this.scale;
    this.y += (formerY - y + (formerHeight - height) * share) * this.scale;
  }

  /** Whether something of this size fits into the view at a readable zoom. */
  holds(area: Rect): boolean {
    return this.scaleFor(area) >= READABLE;
  }

  get readable(): boolean {
    return this.scale >= LEGIBLE / 2;
  }

  /** The zoom at which an area just fits into the view. */
  private scaleFor(area: Rect): number {
    const { width, height } = sizeOf(area);
    const ratio = (room: number, size: number) =>
      Math.max(room - 2 * MARGIN, 1) / Math.max(size, 1);
    return Math.min(ratio(this.width, width), ratio(this.height, height));
  }
}
