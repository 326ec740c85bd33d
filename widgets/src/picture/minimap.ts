/** The whole picture in small, with a frame around what is in view; a drag on it moves the view. */

import { clamp, element, onDrag } from "../dom";
import type { Picture } from "../protocol";
import type { Camera } from "./camera";
import { type Palette, paintOutline } from "./outline";

/** It stands in a strip beside the picture, above the controls; stage.css agrees. */
const WIDTH = 52;
const CONTROLS = 110;
const LEAST = 30;

export class Minimap {
  private readonly canvas = element("canvas");
  private readonly frame = element("div");
  readonly element = element("div.x-minimap", { "aria-hidden": true }, this.canvas, this.frame);
  private size: [number, number] = [WIDTH, LEAST];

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
    const tall = Math.min((height * WIDTH) / width, this.camera.height - CONTROLS);
    this.size = [WIDTH, Math.max(LEAST, tall)];
    const [across, down] = this.size;
    Object.assign(this.canvas.style, { width: `${across}px`, height: `${down}px` });
    const projection = { x: 0, y: 0, scaleX: across / width, scaleY: down / height };
    paintOutline(this.canvas, this.size, outline, projection, palette);
  }

  track(): void {
    const { window, bounds } = this.camera;
    const extent = (axis: 0 | 1) => {
      const at = (value: number) => clamp(value / (bounds[axis + 2] || 1), 0, 1) * this.size[axis];
      const start = at(window[axis]);
      return [`${start}px`, `${at(window[axis] + (window[axis + 2] ?? 0)) - start}px`];
    };
    const [[left, width], [top, height]] = [extent(0), extent(1)];
    Object.assign(this.frame.style, { left, top, width, height });
  }
}
