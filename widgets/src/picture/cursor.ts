/** Moves among a picture's nodes and groups by keyboard, in reading order. */

import type { Rect, Selection } from "../protocol";
import { contains, overlaps } from "../state/scene";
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
  ].sort((a, b) => a.rect[1] - b.rect[1] || a.rect[0] - b.rect[0]);
  const here = stage.cursor ? scene.groups.get(stage.cursor) : scene.rectOf(session.selection);
  const at = stops.findIndex((stop) => stop.rect === here);
  const { window } = stage.camera;
  const stop =
    at < 0
      ? stops.find(({ rect }) => overlaps(window, [rect[0], rect[1], rect[2], 1]))
      : stops[at + direction];
  if (!stop) return;
  stage.keyed = true;
  if (stop.node || !session.focused) session.select(stop.node ?? null);
  stage.cursor = stop.group;
  const [x, y, width, height] = stop.rect;
  stage.bringIntoView(stop.node ? stop.rect : [x, y, Math.min(width, 240), Math.min(height, 60)]);
}

/** Opens or closes the group at the cursor, or closes the innermost one around the selection. */
export function toggleAtCursor(session: Session, stage: Stage): void {
  const { scene } = session;
  const selected = scene?.rectOf(session.selection);
  const around = scene?.picture.groups
    .filter(([, rect]) => selected && contains(rect, selected))
    .sort(([, a], [, b]) => a[3] - b[3])[0];
  const key = stage.cursor ?? around?.[0];
  if (key === undefined) return;
  const header = [...stage.element.querySelectorAll("[data-group]")].find(
    (candidate) => candidate.getAttribute("data-group") === key,
  );
  stage.keyed = true;
  stage.cursor = key;
  session.toggleGroup(key, header?.getAttribute("aria-expanded") === "false");
}
