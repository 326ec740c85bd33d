/** A picture with its look-ups: where a node or a group is. */

import type { Mode, Picture, Rect, Selection } from "../protocol";

export function pathIn(node: Selection, mode: Mode): string | undefined {
  return mode === "diff" ? (node.after ?? node.before) : node[mode];
}

export function contains(outer: Rect, [x, y, width, height]: Rect): boolean {
  return (
    outer[0] <= x &&
    outer[1] <= y &&
    x + width <= outer[0] + outer[2] &&
    y + height <= outer[1] + outer[3]
  );
}

export function overlaps(a: Rect, b: Rect): boolean {
  return a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
}

export class Scene {
  readonly nodes: Map<string, Rect>;
  readonly removed: Map<string, Rect>;
  readonly groups: Map<string, Rect>;

  constructor(
    readonly picture: Picture,
    readonly mode: Mode,
  ) {
    this.nodes = new Map(picture.nodes);
    this.removed = new Map(picture.removed);
    this.groups = new Map(picture.groups);
  }

  get bounds(): Rect {
    return [0, 0, this.picture.width, this.picture.height];
  }

  rectOf(node: Selection | null): Rect | undefined {
    const path = node ? pathIn(node, this.mode) : undefined;
    if (path === undefined) return undefined;
    return (this.mode === "diff" && node?.after === undefined ? this.removed : this.nodes).get(
      path,
    );
  }

  /** The node that a drawn path stands for. */
  nodeAt(path: string, removed: boolean): Selection {
    return removed || this.mode === "before" ? { before: path } : { after: path };
  }
}
