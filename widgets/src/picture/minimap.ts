/** The whole picture in small, with a frame around what is in view; a drag on it moves the view. */

import { clamp, element, onDrag } from "../dom";
import type { Picture } from "../protocol";
import { contains } from "../state/scene";
import type { Camera } from "./camera";
import { type Palette, paintOutline } from "./outline";

const WIDEST = 110;
const TALLEST = 150;
/** A deep model is hundreds of times as tall as wide, and is stretched to stay visible. */
const LEAST = 44;

export class Minimap {
  private readonly canvas = element("canvas");
  private readonly frame = element("div");
  readonly element = element("div.x-minimap", { "aria-hidden": true }, this.canvas, this.frame);
  private size: [number, number] = [LEAST, LEAST];

  constructor(
    private readonly camera: Camera,
    moved: () => void,
  ) {
    const look = (left: number, top: number) => {
      const box = this.canvas.getBoundingClientRect();
      const [, , width, height] = camera.bounds;
      const x = clamp((left - box.left) / box.width, 0, 1) * width;
      camera.centre([x, clamp((top - box.top) / box.height, 0, 1) * height, 0, 0]);
      moved();
    };
    onDrag(this.element, (down) => {
      look(down.clientX, down.clientY);
      return (dx, dy) => look(down.clientX + dx, down.clientY + dy);
    });
  }

  paint({ width, height, outline }: Picture, palette: Palette): void {
    const scale = Math.min(WIDEST / width, TALLEST / height);
    this.size = [Math.max(LEAST, width * scale), Math.max(LEAST, height * scale)];
    const [across, down] = this.size;
    Object.assign(this.canvas.style, { width: `${across}px`, height: `${down}px` });
    const projection = { x: 0, y: 0, scaleX: across / width, scaleY: down / height };
    paintOutline(this.canvas, this.size, outline, projection, palette);
  }

  track(): void {
    const { window, bounds } = this.camera;
    this.element.hidden = contains(window, bounds);
    const extent = (axis: 0 | 1) => {
      const at = (value: number) => clamp(value / (bounds[axis + 2] || 1), 0, 1) * this.size[axis];
      const start = at(window[axis]);
      return [`${start}px`, `${at(window[axis] + (window[axis + 2] ?? 0)) - start}px`];
    };
    const [[left, width], [top, height]] = [extent(0), extent(1)];
    Object.assign(this.frame.style, { left, top, width, height });
  }
}
