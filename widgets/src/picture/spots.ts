/** Where in a picture to look first. */

import type { Picture, Rect } from "../protocol";
import { overlaps } from "../state/scene";
import type { Camera } from "./camera";

/** The nodes with a finding, else the first change, else the topmost box. */
export function spotOf({ marked, changes, outline }: Picture, camera: Camera): Rect | undefined {
  if (marked.length) return together(marked, camera);
  if (changes[0]) return startOf(changes[0], outline, camera);
  return outline.map(([rect]) => rect).sort((a, b) => a[1] - b[1])[0];
}

/** The middle of a change too large for the view may be empty: take its first nodes instead. */
export function startOf(change: Rect, outline: Picture["outline"], camera: Camera): Rect {
  if (camera.holds(change[2], change[3])) return change;
  const boxes = outline
    .filter(([rect, kind]) => kind !== "node" && kind !== "group" && overlaps(change, rect))
    .map(([rect]) => rect)
    .sort((a, b) => a[1] - b[1]);
  return together(boxes, camera) ?? change;
}

/** As many of the rectangles, from the first on, as one readable view can hold. */
function together([first, ...others]: Rect[], camera: Camera): Rect | undefined {
  if (!first) return undefined;
  let union = first;
  for (const [x, y, width, height] of others) {
    const [left, top] = [Math.min(union[0], x), Math.min(union[1], y)];
    const across = Math.max(union[0] + union[2], x + width) - left;
    const down = Math.max(union[1] + union[3], y + height) - top;
    if (camera.holds(across, down)) union = [left, top, across, down];
  }
  return union;
}
