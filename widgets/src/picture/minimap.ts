/** The whole picture in small, with a frame around what is in view; a drag on it moves the view. */

import { clamp, element } from "../dom";
import { onDrag } from "../gestures";
import type { Picture } from "../protocol";
import { edgesOf, type Size, sizeOf } from "../rects";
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
  private size: Size = { width: WIDTH, height: LEAST };

  constructor(
    private readonly camera: Camera,
    moved: () => void,
  ) {
    const look = (left: number, top: number) => {
      const box = this.canvas.getBoundingClientRect();
      const { width, height } = sizeOf(camera.bounds);
      const x = clamp((left - box.left) / box.width, 0, 1) * width;
      const y = clamp((top - box.top) / box.height, 0, 1) * height;
      camera.centre([x, y, 0, 0]);
      moved();
    };
    onDrag(this.element, (down) => {
      look(down.clientX, down.clientY);
      return (dx, dy) => look(down.clientX + dx, down.clientY + dy);
    });
  }

  paint({ width, height, outline }: Picture, palette: Palette): void {
    const inProportion = (height * WIDTH) / width;
    const ownHeight = Math.max(LEAST, Math.min(inProportion, this.camera.height - CONTROLS));
    this.size = { width: WIDTH, height: ownHeight };
    this.canvas.style.width = `${WIDTH}px`;
    this.canvas.style.height = `${ownHeight}px`;
    const projection = { x: 0, y: 0, scaleX: WIDTH / width, scaleY: ownHeight / height };
    paintOutline(this.canvas, this.size, outline, projection, palette);
  }

  /** Moves the frame to what is in view. */
  track(): void {
    const view = edgesOf(this.camera.window);
    const whole = sizeOf(this.camera.bounds);
    const xOf = (x: number) => clamp(x / Math.max(whole.width, 1), 0, 1) * this.size.width;
    const yOf = (y: number) => clamp(y / Math.max(whole.height, 1), 0, 1) * this.size.height;
    const { style } = this.frame;
    style.left = `${xOf(view.left)}px`;
    style.top = `${yOf(view.top)}px`;
    style.width = `${xOf(view.right) - xOf(view.left)}px`;
    style.height = `${yOf(view.bottom) - yOf(view.top)}px`;
  }
}
