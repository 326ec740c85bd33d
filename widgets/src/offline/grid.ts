/**
 * Makes room in a laid-out frame for children that the user opened or closed. The ranks and their
 * order stay as Graphviz had them, so an edge still runs in its lane and bends only between ranks.
 */

import { edgesOf, type Point, type Size } from "../rects";
import { at } from "./pool";
import type { Frame, Rank, Slot } from "./records";
import { type Box, labelled } from "./tiles";

/** For each value and then each change, the xs at which it crosses an edge of a frame. */
export type Ports = Map<number, number[][]>;

/** A child of a frame, at the size that it has in this view. */
export interface Child {
  box: Box;
  size: Size;
  /** From its left edge. Only a frame that edges run through has them. */
  ports?: { entries: Ports; exits: Ports };
}

/** How large a frame is, and where its vertices and ranks are. */
export interface Grid {
  size: Size;
  titleX: number;
  origin: Point;
  /** The middle of each vertex. */
  xs: number[];
  /** The top of each child. */
  tops: number[];
  ranks: Rank[];
}

const MARGIN = 14;
const TITLE_PAD = 10;

/** Sizes are compared by identity: a box that was swapped or stretched has another object. */
export function isAsPlanned({ box, size }: Child): boolean {
  return size === box.planned.size;
}

export function plannedGrid(slot: Slot, frame: Frame): Grid {
  const { tops, ranks, origin, titleX } = frame;
  return { xs: frame.vertices.map(({ x }) => x), tops, ranks, origin, titleX, size: slot.size };
}

export function stretchedGrid(slot: Slot, frame: Frame, children: Child[]): Grid {
  const rooms = children.map((child, index) => roomFor(child, at(frame.vertices, index).width));
  const widths = frame.vertices.map((vertex, index) => rooms[index]?.width ?? vertex.width);
  const byRank = frame.ranks.map((): number[] => []);
  for (const [index, vertex] of frame.vertices.entries()) at(byRank, vertex.rank).push(index);

  const growths = frame.vertices.map((vertex, index) => at(widths, index) - vertex.width);
  const xs = frame.vertices.map(({ x }) => x);
  for (const vertices of byRank) spread(vertices, growths, xs);

  const heights = byRank.map((vertices) =>
    Math.max(0, ...vertices.map((index) => rooms[index]?.height ?? 0)),
  );
  const ranks = stack(frame.ranks, heights, widerSwings(frame, children, growths, xs));
  const tops = rooms.map((room, index) => {
    const { rank } = at(frame.vertices, index);
    const stoodAtTop = at(frame.tops, index) === at(frame.ranks, rank).top;
    return stoodAtTop ? at(ranks, rank).top : at(ranks, rank).bottom - room.height;
  });

  const entryXs = at(byRank, 0).map((index) => at(xs, index));
  const { width, titleX, originX } = widthAround(frame, xs, widths, entryXs);
  const height = slot.size.height + bottomOf(ranks) - bottomOf(frame.ranks);
  const origin = { x: originX, y: frame.origin.y };
  return { xs, tops, ranks, titleX, origin, size: { width, height } };
}

function bottomOf(ranks: Rank[]): number {
  return ranks.at(-1)?.bottom ?? 0;
}

/** The room that a child needs now, its label included. */
function roomFor(child: Child, plannedWidth: number): Size {
  const { slot } = child.box;
  const { labels, labelHeight } = labelled(child.box);
  const height = child.size.height + labelHeight;
  const isStretchedGroup = slot.shapeHeight === null && child.size !== slot.size;
  if (isStretchedGroup) return { width: child.size.width, height };
  if (isAsPlanned(child)) return { width: plannedWidth, height };
  // A label begins at the middle of its box.
  const labelWidths = labels.map(([bounds]) => 2 * edgesOf(bounds).right);
  return { width: Math.max(child.size.width, ...labelWidths), height };
}

/** Moves one rank's vertices so that they keep their gaps. The one that changes most stays put. */
function spread(vertices: number[], growths: number[], xs: number[]): void {
  const leftToRight = vertices.toSorted((a, b) => at(xs, a) - at(xs, b));
  const shifts = new Map<number, number>();
  let grownSoFar = 0;
  let largestHalf = -1;
  let shiftOfLargest = 0;
  for (const vertex of leftToRight) {
    const half = Math.ceil(at(growths, vertex) / 2);
    shifts.set(vertex, grownSoFar + half);
    if (Math.abs(half) > largestHalf) {
      largestHalf = Math.abs(half);
      shiftOfLargest = grownSoFar + half;
    }
    grownSoFar += 2 * half;
  }
  for (const [vertex, shift] of shifts) xs[vertex] = at(xs, vertex) + shift - shiftOfLargest;
}

/** For each rank, the widest swing among the edges into it that now swing wider than before. */
function widerSwings(frame: Frame, children: Child[], growths: number[], xs: number[]): number[] {
  const shiftOf = (vertex: number) => at(xs, vertex) - at(frame.vertices, vertex).x;
  // The ports of a frame may be anywhere along its new width.
  const portSpread = (vertex: number) => (children[vertex]?.ports ? at(growths, vertex) : 0);
  const swings = frame.ranks.map(() => 0);
  for (const { upper, lower, startX, endX } of frame.segments) {
    const betweenMiddles = Math.abs(endX + shiftOf(lower) - startX - shiftOf(upper));
    const swing = betweenMiddles + Math.abs(portSpread(upper) + portSpread(lower)) / 2;
    const { rank } = at(frame.vertices, lower);
    if (swing > Math.abs(endX - startX)) swings[rank] = Math.max(at(swings, rank), swing);
  }
  return swings;
}

/** Sets the ranks under each other. A channel grows with its swing, as it does in routing.py. */
function stack(planned: Rank[], heights: number[], swings: number[]): Rank[] {
  const ranks: Rank[] = [];
  for (const [index, { top }] of planned.entries()) {
    let channel = top - (planned[index - 1]?.bottom ?? 0);
    const swing = at(swings, index);
    if (swing > 0) {
      channel = Math.max(channel, Math.round(Math.min(23 + swing / 7, 55 + swing / 24, 120)));
    }
    const newTop = bottomOf(ranks) + channel;
    ranks.push({ top: newTop, bottom: newTop + at(heights, index) });
  }
  return ranks;
}

/** Fits the frame around its vertices. A title that dodged incoming edges stays beside them. */
function widthAround(frame: Frame, xs: number[], widths: number[], entryXs: number[]) {
  let left = Infinity;
  let right = -Infinity;
  for (const [index, x] of xs.entries()) {
    left = Math.min(left, x - at(widths, index) / 2 - MARGIN);
    right = Math.max(right, x + at(widths, index) / 2 + MARGIN);
  }
  const titleFromOrigin = frame.titleX - frame.origin.x;
  if (entryXs.length > 0) left = Math.min(left, titleFromOrigin - TITLE_PAD);
  left = Math.floor(left);
  const hasDodged = entryXs.some((x) => x < titleFromOrigin);
  const titleX = hasDodged ? titleFromOrigin - left : TITLE_PAD;
  const needed = Math.max(right - left, titleX + frame.titleWidth + TITLE_PAD);
  const width = 2 * Math.ceil(needed / 2);
  const centring = entryXs.length > 0 ? 0 : Math.floor((width - (right - left)) / 2);
  return { width, titleX, originX: centring - left };
}
