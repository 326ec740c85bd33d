/** The records that graphscope/explorer/offline/tiles.py and geometry.py write for pictures. */

import type { Picture, Rect } from "../protocol";
import type { Point, Size } from "../rects";
import type { Pool } from "./pool";

export type TilePools = Record<"tiles" | "geometries" | "paintings" | "paths", Pool>;

/** One way in which a box can be opened or closed. */
export interface Variant {
  /** The keys of the groups that are open in it. */
  opened: string[];
  /** The tile that takes the box's place; null for the box as it stands. */
  tile: number | null;
}

/** Some boxes and the wires between them. The first box holds all the others. */
export interface Tile {
  geometry: number;
  /** For each box the number of its painting, as differences. */
  paintings: number[];
  /** Likewise, the path that goes into the gaps of its painting. */
  paths: number[];
  /** What the wires carry, one wire after another: the values as differences, and their changes. */
  values: number[];
  changes: number[];
  /** By the number of the box, those with the fewest open groups first. */
  variants: Record<number, Variant[]>;
}

export interface Painting {
  markup: string;
  minimapKind: string | null;
  nodes: [path: string, removed: boolean, area: Rect][];
  groups: [key: string, area: Rect][];
  /** The meanings of the legend's entries that it calls for. */
  legend: string[];
}

/** Many boxes share it. Their own path is null in `nodes`, and a gap in `markup`. */
export interface StoredPainting extends Omit<Painting, "markup" | "nodes"> {
  /** The first gap between its pieces is for the path, and any other for the name. */
  markup: [string, ...string[]];
  nodes: [path: string | null, removed: boolean, area: Rect][];
}

export interface Geometry {
  slots: Slot[];
  /** For each wire, the box that it leaves, how many values it carries, and its change. */
  wires: { source: number; links: number; change: number }[];
}

/** What the layout made of a box. */
export interface Slot {
  kind: string;
  size: Size;
  /** The room that its label takes below it. */
  labelHeight: number;
  /** Null for a group. An op is taller than this while a subgraph is open in it. */
  shapeHeight: number | null;
  /** The changed boxes of a tile that are looked at together have one number. */
  place: number | null;
  /** How many edges leave it side by side. Its label stands to their right. */
  stems: number;
  labels: Picture["parts"];
  frame?: Frame;
}

/** The inside of a box that holds others. */
export interface Frame {
  children: number[];
  /** From the box's top left corner. The vertices, ranks and edges are measured from here. */
  origin: Point;
  titleX: number;
  titleWidth: number;
  /** The y of each child. */
  tops: number[];
  /** The children, and then the lanes in which edges pass them. */
  vertices: Vertex[];
  ranks: Rank[];
  segments: Segment[];
  edges: Picture["parts"];
}

export interface Vertex {
  rank: number;
  x: number;
  width: number;
}

export interface Rank {
  top: number;
  bottom: number;
}

/** A piece of an edge, from a vertex to one in the next rank. */
export interface Segment {
  /** Equal for the segments that branch from one source. */
  net: number;
  upper: number;
  lower: number;
  startX: number;
  endX: number;
  /** The wires that end with it. */
  wires: number[];
}
