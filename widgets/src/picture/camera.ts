/** The geometry of panning and zooming: a point of the picture is at `point * scale + offset`. */

import { clamp } from "../dom";
import type { Picture, Rect } from "../protocol";

const MARGIN = 20;
const READABLE = 0.85;
/** Seeing the whole picture, or its whole width, is worth somewhat smaller text. */
const LEGIBLE = 0.7;
const CLOSEST = 3;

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
    const [, , width, height] = this.toScreen(this.bounds);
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
    const across = (this.width - 2 * MARGIN) / this.bounds[2];
    const close = clamp(target ? this.scaleFor(target) : 1, READABLE, 1);
    this.scale = across >= LEGIBLE ? Math.min(across, close) : READABLE;
    this.frame(target ?? [0, 0, this.bounds[2], 0]);
  }

  /** Centres `target`, or its top if it is too tall, and wastes no room beyond the picture. */
  frame(target: Rect): void {
    this.centre(target);
    this.y = Math.max(this.y, 2 * MARGIN - target[1] * this.scale);
    const [, , width, height] = this.toScreen(this.bounds);
    const within = (offset: number, size: number, room: number) =>
      size <= room - 2 * MARGIN ? (room - size) / 2 : clamp(offset, room - size - MARGIN, MARGIN);
    this.x = within(this.x, width, this.width);
    this.y = within(this.y, height, this.height);
    if (width <= this.width) return;
    // A picture may be wide only further down: what is at this height is what counts.
    const [, top, , tall] = this.window;
    const band = this.outline.filter(
      ([[, y, , size], kind]) => kind !== "group" && y < top + tall && y + size > top,
    );
    if (!band.length) return;
    const left = Math.min(target[0], ...band.map(([rect]) => rect[0])) * this.scale;
    const right =
      Math.max(target[0] + target[2], ...band.map(([rect]) => rect[0] + rect[2])) * this.scale;
    this.x = within(this.x + left, right - left, this.width) - left;
  }

  /** Pans no further than it takes to bring `target` into view. */
  include(target: Rect): void {
    const [x, y, width, height] = this.toScreen(target);
    const shift = (start: number, size: number, room: number) =>
      start >= 0 && start + size <= room
        ? 0
        : clamp(start, MARGIN, Math.max(MARGIN, room - size - 2 * MARGIN)) - start;
    this.x += shift(x, width, this.width);
    this.y += shift(y, height, this.height);
  }

  /** Puts `target` where `screen` is: by their centres, or by their top left corners. */
  pin(target: Rect, screen: Rect, share: 0 | 0.5 = 0.5): void {
    const now = this.toScreen(target);
    this.x += screen[0] + screen[2] * share - (now[0] + now[2] * share);
    this.y += screen[1] + screen[3] * share - (now[1] + now[3] * share);
  }

  /** Whether something of this size fits into the view at a readable zoom. */
  holds(width: number, height: number): boolean {
    return this.scaleFor([0, 0, width, height]) >= READABLE;
  }

  get readable(): boolean {
    return this.scale >= LEGIBLE / 2;
  }

  private scaleFor([, , width, height]: Rect): number {
    const room = (size: number) => Math.max(size - 2 * MARGIN, 1);
    return Math.min(room(this.width) / (width || 1), room(this.height) / (height || 1));
  }
}
