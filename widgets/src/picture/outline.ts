/** Paints a picture's boxes on a canvas: for the minimap, and for a view too far out to read. */

import type { Picture } from "../protocol";
import type { Size } from "../rects";

export interface Projection {
  x: number;
  y: number;
  scaleX: number;
  scaleY: number;
}

const KINDS = ["group", "node", "changed", "added", "removed"] as const;
export type Palette = Record<(typeof KINDS)[number], string>;

export function paletteOf(within: Element): Palette {
  const style = getComputedStyle(within);
  return Object.fromEntries(
    KINDS.map((kind) => [kind, style.getPropertyValue(`--x-${kind}`)]),
  ) as Palette;
}

export function paintOutline(
  canvas: HTMLCanvasElement,
  { width, height }: Size,
  outline: Picture["outline"],
  { x, y, scaleX, scaleY }: Projection,
  palette: Palette,
): void {
  const density = devicePixelRatio;
  const columns = Math.round(width * density);
  const rows = Math.round(height * density);
  if (canvas.width !== columns || canvas.height !== rows) {
    canvas.width = columns;
    canvas.height = rows;
  }
  const context = canvas.getContext("2d");
  if (!context) return;
  context.setTransform(density, 0, 0, density, 0, 0);
  context.clearRect(0, 0, width, height);
  for (const kind of KINDS) {
    context.fillStyle = palette[kind];
    const isChange = kind !== "group" && kind !== "node";
    context.globalAlpha = isChange ? 0.65 : 1;
    // A change must show however small it comes out.
    const least = isChange ? 2.5 : 0.6;
    for (const [rect, itsKind] of outline) {
      if (itsKind !== kind) continue;
      const [boxX, boxY, boxWidth, boxHeight] = rect;
      const top = boxY * scaleY + y;
      const shownHeight = Math.max(boxHeight * scaleY, least);
      if (top > height || top + shownHeight < 0) continue;
      context.fillRect(boxX * scaleX + x, top, Math.max(boxWidth * scaleX, least), shownHeight);
    }
  }
}
