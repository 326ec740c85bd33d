/** Moves among a picture's nodes and groups by keyboard, in reading order. */

import type { Rect, Selection } from "../protocol";
import { contains, inReadingOrder, overlaps, sizeOf } from "../rects";
import type { Session } from "../state/session";
import type { Stage } from "./stage";

type Stop = { rect: Rect; node?: Selection; group?: string };

export function moveCursor(session: Session, stage: Stage, direction: 1 | -1): void {
  const { scene } = session;
  if (!scene) return;
  const { nodes, removed, groups } = scene.picture;
  const stops: Stop[] = [
    ...groups.map(([group, rect]) => ({ rect, group })),
    ...nodes.map(([path, rect]) => ({ rect, node: scene.nodeAt(path, false) })),
    ...removed.map(([path, rect]) => ({ rect, node: scene.nodeAt(path, true) })),
  ].sort((a, b) => inReadingOrder(a.rect, b.rect));
  const here = stage.cursor ? scene.groups.get(stage.cursor) : scene.rectOf(session.selection);
  const position = stops.findIndex((stop) => stop.rect === here);
  const hasTopInView = ({ rect: [x, y, width] }: Stop) =>
    overlaps(stage.camera.window, [x, y, width, 1]);
  const stop = position < 0 ? stops.find(hasTopInView) : stops[position + direction];
  if (!stop) return;
  stage.showsCursor = true;
  if (stop.node || !session.focused) session.select(stop.node ?? null);
  stage.cursor = stop.group;
  const [x, y, width, height] = stop.rect;
  stage.bringIntoView(stop.node ? stop.rect : [x, y, Math.min(width, 240), Math.min(height, 60)]);
}

/** Opens or closes the group at the cursor, or closes the innermost one around the selection. */
export function toggleAtCursor(session: Session, stage: Stage): void {
  const key = stage.cursor ?? groupAroundSelection(session);
  if (key === undefined) return;
  const header = [...stage.element.querySelectorAll("[data-group]")].find(
    (candidate) => candidate.getAttribute("data-group") === key,
  );
  stage.showsCursor = true;
  stage.cursor = key;
  session.toggleGroup(key, header?.getAttribute("aria-expanded") === "false");
}

function groupAroundSelection({ scene, selection }: Session): string | undefined {
  const selected = scene?.rectOf(selection);
  if (!scene || !selected) return undefined;
  const around = scene.picture.groups
    .filter(([, rect]) => contains(rect, selected))
    .map(([key, rect]) => ({ key, height: sizeOf(rect).height }));
  return around.sort((a, b) => a.height - b.height).at(0)?.key;
}
