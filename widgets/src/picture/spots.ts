/** Where in a picture to look first. */

import type { Picture, Rect } from "../protocol";
import { overlaps, topFirst, union } from "../rects";
import type { Camera } from "./camera";

/** The nodes with a finding, else the first change, else the topmost box. */
export function spotOf({ marked, changes, outline }: Picture, camera: Camera): Rect | undefined {
  if (marked.length > 0) return together(marked, camera);
  const [firstChange] = changes;
  if (firstChange) return startOf(firstChange, outline, camera);
  return outline
    .map(([rect]) => rect)
    .sort(topFirst)
    .at(0);
}

/** The middle of a change too large for the view may be empty: take its first nodes instead. */
export function startOf(change: Rect, outline: Picture["outline"], camera: Camera): Rect {
  if (camera.holds(change)) return change;
  const boxes = outline
    .filter(([rect, kind]) => kind !== "node" && kind !== "group" && overlaps(change, rect))
    .map(([rect]) => rect)
    .sort(topFirst);
  return together(boxes, camera) ?? change;
}

/** As many of the rectangles, from the first on, as one readable view can hold. */
function together([first, ...others]: Rect[], camera: Camera): Rect | undefined {
  if (!first) return undefined;
  let area = first;
  for (const other of others) {
    const larger = union(area, other);
    if (camera.holds(larger)) area = larger;
  }
  return area;
}
