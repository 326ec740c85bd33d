/** Gives every box of a view its size, from the innermost frames outwards. */

import type { Picture } from "../protocol";
import { type EdgeMarkup, netsOf, Router } from "./edges";
import { type Child, type Grid, isAsPlanned, plannedGrid, stretchedGrid } from "./grid";
import type { Box } from "./tiles";

export interface Fitted extends Child {
  /** Set for a box that holds others. */
  inside?: { grid: Grid; children: Fitted[]; edges: Picture["parts"]; changes: Set<number> };
}

export function fit(box: Box, markup: EdgeMarkup): Fitted {
  const { slot } = box;
  const { frame } = slot;
  if (!frame) return { box, size: slot.size };
  const children = box.children.map((child) => fit(child, markup));
  const nets = netsOf(box, frame);
  const isUntouched = children.every(isAsPlanned) && nets.every((net) => net.size <= 1);
  const grid = isUntouched ? plannedGrid(slot, frame) : stretchedGrid(slot, frame, children);
  // An untouched frame keeps Python's edges, but the frame around it still needs its ports.
  const router = new Router(frame, children, grid, markup);
  for (const net of nets) router.drawNet(net);
  const edges = isUntouched ? frame.edges : router.edges;
  const inside = { grid, children, edges, changes: router.changes };
  const fitted: Fitted = { box, size: grid.size, inside };
  // Edges land on an op even while a subgraph is open in it.
  if (slot.kind !== "host") fitted.ports = { entries: router.entries, exits: router.exits };
  return fitted;
}
