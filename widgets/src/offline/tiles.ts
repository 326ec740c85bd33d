/** Chooses, among the tiles of graphscope/explorer/offline/tiles.py, those that a view shows. */

import type { Picture, Rect, View } from "../protocol";
import { at, type Pool, sums } from "./pool";

export type Pools = Record<"tiles" | "shapes" | "figures", Pool>;
export type Pair = [number, number];

/** The groups that are open in a box, and its tile then; null for the box as it stands. */
type Variant = [open: string[], tile: number | null];
type Tile = [shape: number, figures: number[], links: number[], [box: number, Variant[]][]];
type Figure = [
  markup: string,
  shade: string | null,
  nodes: [path: string, removed: boolean, Rect][],
  groups: [key: string, Rect][],
];

/** A piece of an edge from one row to the next, and the wires that end with it. */
export type Hop = [net: number, upper: number, lower: number, from: number, to: number, number[]];

export interface Frame {
  children: number[];
  origin: Pair;
  title: [x: number, width: number];
  /** The middle of each child's top edge. */
  anchors: Pair[];
  /** The children, and then the lanes in which edges pass them. */
  vertices: [row: number, x: number, width: number][];
  rows: [top: number, bottom: number][];
  hops: Hop[];
  edges: Picture["parts"];
}

/** What the layout made of a box. */
export interface Slot {
  kind: string;
  size: Pair;
  /** With its label. */
  room: Pair;
  /** The height of its card, which is less than its own while it holds a subgraph. */
  head: number | null;
  /** The changed boxes of a tile that are looked at together have one number. */
  place: number | null;
  labels: Picture["parts"];
  frame?: Frame;
}

interface Shape {
  slots: Slot[];
  wires: [source: number, links: number][];
}

export interface Box {
  slot: Slot;
  /** The slot that the frame around it was laid out for. */
  planned: Slot;
  figure: Figure;
  children: Box[];
  /** The groups in it that are closed. */
  closed: string[];
  /** What each wire of its tile carries: four times a value's number, plus its change. */
  wires: number[][];
  /** For each value of its graph, the box that it is seen to come from. */
  sources: Map<number, string>;
}

/** For each path, the groups that must be open for it to be drawn. */
export function groupsAround(pools: Pools, root: number): Map<string, string[]> {
  const found = [new Map<string, string[]>(), new Map<string, string[]>()];
  const enter = (number: number, outer: string[]) => {
    const [shape, differences, , changeable] = pools.tiles<Tile>(number);
    const [figures, variants] = [sums(differences), new Map(changeable)];
    const visit = (box: number, around: string[]) => {
      for (const [open, tile] of variants.get(box) ?? ([[[], null]] as Variant[])) {
        const keys = open.length ? [...around, ...open] : around;
        if (tile !== null) {
          enter(tile, keys);
          continue;
        }
        for (const [path, removed] of pools.figures<Figure>(at(figures, box))[2]) {
          const side = at(found, Number(removed));
          if (!side.has(path)) side.set(path, keys);
        }
        const { frame } = at(pools.shapes<Shape>(shape).slots, box);
        for (const child of frame?.children ?? []) visit(child, keys);
      }
    };
    visit(0, outer);
  };
  enter(root, []);
  const all = at(found, 0);
  for (const [path, keys] of at(found, 1)) all.set(path, [...(all.get(path) ?? []), ...keys]);
  return all;
}

export function unfold(pools: Pools, root: number, view: View, needed: Set<string>): Box {
  const [opened, closed] = [new Set(view.opened), new Set(view.closed)];
  const isOpen = (key: string, atFirst: boolean) =>
    needed.has(key) ||
    (!closed.has(key) && (opened.has(key) || (view.expand ? view.expand === "all" : atFirst)));
  let entered = 0;

  function enter(number: number, outer: Box["sources"]): Box {
    const [shapeNumber, figureDifferences, linkDifferences, changeable] = pools.tiles<Tile>(number);
    const shape = pools.shapes<Shape>(shapeNumber);
    const [figures, links] = [sums(figureDifferences), sums(linkDifferences)];
    const wires = shape.wires.map(([, count]) => links.splice(0, count));
    const leaving = new Map<number, number[]>();
    shape.wires.forEach(([source], wire) => {
      leaving.set(source, (leaving.get(source) ?? []).concat(at(wires, wire)));
    });
    const [variants, name] = [new Map(changeable), entered++];

    function box(index: number, around: Box["sources"]): Box {
      const planned = at(shape.slots, index);
      const sources: Box["sources"] = planned.kind === "graph" ? new Map() : around;
      for (const link of leaving.get(index) ?? []) sources.set(link >> 2, `${name} ${index}`);
      const choices = variants.get(index) ?? [];
      const keys = choices.at(-1)?.[0] ?? [];
      const atFirst = choices.find(([, tile]) => tile === null)?.[0] ?? [];
      const wanted = keys.filter((key) => isOpen(key, atFirst.includes(key)));
      const [open, tile] =
        choices.find(([some]) => wanted.every((key) => some.includes(key))) ?? [];
      const closed = keys.filter((key) => !open?.includes(key));
      if (typeof tile === "number") return { ...enter(tile, sources), planned, closed };
      const children = planned.frame?.children.map((child) => box(child, sources)) ?? [];
      const figure = pools.figures<Figure>(at(figures, index));
      return { slot: planned, planned, figure, children, closed, wires, sources };
    }
    return box(0, outer);
  }
  return enter(root, new Map());
}
