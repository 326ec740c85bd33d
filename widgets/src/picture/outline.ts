/** Paints a picture's boxes on a canvas: for the minimap, and for a view too far out to read. */

import type { Picture } from "../protocol";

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
  [width, height]: [number, number],
  outline: Picture["outline"],
  { x, y, scaleX, scaleY }: Projection,
  palette: Palette,
): void {
  const density = devicePixelRatio;
  const [columns, rows] = [Math.round(width * density), Math.round(height * density)];
  if (canvas.width !== columns || canvas.height !== rows) {
    Object.assign(canvas, { width: columns, height: rows });
  }
  const context = canvas.getContext("2d");
  if (!context) return;
  context.setTransform(density, 0, 0, density, 0, 0);
  context.clearRect(0, 0, width, height);
  for (const kind of KINDS) {
    context.fillStyle = palette[kind];
    context.globalAlpha = kind === "group" || kind === "node" ? 1 : 0.65;
    // A change must show however small it comes out.
    const least = kind === "group" || kind === "node" ? 0.6 : 2.5;
    for (const [rect, own] of outline) {
      if (own !== kind) continue;
      const [top, tall] = [rect[1] * scaleY + y, Math.max(rect[3] * scaleY, least)];
      if (top > height || top + tall < 0) continue;
      context.fillRect(rect[0] * scaleX + x, top, Math.max(rect[2] * scaleX, least), tall);
    }
  }
}
