/** A picture with its look-ups: where a node or a group is. */

import type { Mode, Picture, Rect, Selection } from "../protocol";

export function pathIn(node: Selection, mode: Mode): string | undefined {
  return mode === "diff" ? (node.after ?? node.before) : node[mode];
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
    if (!node) return undefined;
    const path = pathIn(node, this.mode);
    if (path === undefined) return undefined;
    const isRemoved = this.mode === "diff" && node.after === undefined;
    return isRemoved ? this.removed.get(path) : this.nodes.get(path);
  }

  /** The node that a drawn path stands for. */
  nodeAt(path: string, removed: boolean): Selection {
    return removed || this.mode === "before" ? { before: path } : { after: path };
  }
}
