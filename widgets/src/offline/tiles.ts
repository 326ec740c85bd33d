/** Chooses, among the tiles of a picture, those that a view shows. */

import type { View } from "../protocol";
import { append, at, sums } from "./pool";
import type { Geometry, Painting, Slot, StoredPainting, Tile, TilePools, Variant } from "./records";

/** As in geometry.py. */
export const CHANGES = [null, "added", "removed", "changed"];
/** What the wire of a stub carries, since it has no value of its own. */
const NO_VALUE = -1;

/** One value that a wire carries. */
export interface Link {
  /** The position, in its graph, of the node that makes it. */
  value: number;
  /** A position in CHANGES. */
  change: number;
}

/** A tile as it is read for one place in a picture. */
export interface UsedTile {
  slots: Slot[];
  paintings: number[];
  paths: number[];
  variants: Tile["variants"];
  /** What each wire carries. */
  wires: Link[][];
  /** By the number of a box, what its wires carry away. */
  leaving: Map<number, Link[]>;
}

export interface Box {
  tile: UsedTile;
  slot: Slot;
  /** The slot that the frame around it was laid out for. */
  planned: Slot;
  painting: Painting;
  children: Box[];
  /** The keys of the groups in it that are closed. */
  closed: string[];
  /** For each value of its graph, the innermost box that it is seen to come from. */
  sources: Map<number, Source>;
}

/** Stands for one box of the picture, and is compared by identity. */
export type Source = symbol;

const AS_IT_STANDS: Variant = { opened: [], tile: null };

function useTile(pools: TilePools, number: number): UsedTile {
  const tile = pools.tiles<Tile>(number);
  const geometry = pools.geometries<Geometry>(tile.geometry);
  const links = sums(tile.values).map((value, index) => ({
    value,
    change: at(tile.changes, index),
  }));
  const wires: Link[][] = [];
  const leaving = new Map<number, Link[]>();
  let start = 0;
  for (const wire of geometry.wires) {
    const carried = links.slice(start, start + wire.links);
    start += wire.links;
    wires.push(carried.length > 0 ? carried : [{ value: NO_VALUE, change: wire.change }]);
    for (const link of carried) append(leaving, wire.source, link);
  }
  const paintings = sums(tile.paintings);
  const paths = sums(tile.paths);
  return { slots: geometry.slots, paintings, paths, variants: tile.variants, wires, leaving };
}

function paintingOf(pools: TilePools, tile: UsedTile, box: number): Painting {
  const stored = pools.paintings<StoredPainting>(at(tile.paintings, box));
  const ownPath = pools.paths<string>(at(tile.paths, box));
  const [first, ...others] = stored.markup;
  return {
    ...stored,
    markup: first + ownPath + others.join(ownPath.split("/").at(-1)),
    nodes: stored.nodes.map(([path, removed, area]) => [path ?? ownPath, removed, area]),
  };
}

/** The slot with a box's label. An op keeps its edges, and so its label, whatever is open in it. */
export function labelled({ slot, planned }: Box): Slot {
  return planned.kind === "node" || planned.kind === "host" ? planned : slot;
}

/** For each path, the groups that must be open for it to be drawn. */
export function groupsAround(pools: TilePools, root: number): Map<string, string[]> {
  const ofKept = new Map<string, string[]>();
  const ofRemoved = new Map<string, string[]>();

  function visit(tile: UsedTile, box: number, outerKeys: string[]): void {
    for (const variant of tile.variants[box] ?? [AS_IT_STANDS]) {
      const keys = variant.opened.length > 0 ? [...outerKeys, ...variant.opened] : outerKeys;
      if (variant.tile !== null) {
        visit(useTile(pools, variant.tile), 0, keys);
        continue;
      }
      for (const [path, removed] of paintingOf(pools, tile, box).nodes) {
        const side = removed ? ofRemoved : ofKept;
        if (!side.has(path)) side.set(path, keys);
      }
      for (const child of at(tile.slots, box).frame?.children ?? []) visit(tile, child, keys);
    }
  }

  visit(useTile(pools, root), 0, []);
  // A removed node may have left its path to another, and then both are to be drawn.
  for (const [path, keys] of ofRemoved) ofKept.set(path, [...(ofKept.get(path) ?? []), ...keys]);
  return ofKept;
}

/** The boxes that a view shows. The groups in `needed` are open whatever the view says. */
export function unfold(pools: TilePools, root: number, view: View, needed: Set<string>): Box {
  const openedByUser = new Set(view.opened);
  const closedByUser = new Set(view.closed);

  function isOpen(key: string, startsOpen: boolean): boolean {
    if (needed.has(key)) return true;
    if (closedByUser.has(key)) return false;
    if (openedByUser.has(key)) return true;
    return view.expand === undefined ? startsOpen : view.expand === "all";
  }

  function box(tile: UsedTile, number: number, outerSources: Box["sources"]): Box {
    const planned = at(tile.slots, number);
    // A subgraph numbers its values anew.
    const sources = planned.kind === "graph" ? new Map<number, Source>() : outerSources;
    const source = Symbol();
    for (const link of tile.leaving.get(number) ?? []) sources.set(link.value, source);

    const variants = tile.variants[number] ?? [AS_IT_STANDS];
    const allKeys = variants.at(-1)?.opened ?? [];
    const atFirst = variants.find((variant) => variant.tile === null)?.opened ?? [];
    const wanted = allKeys.filter((key) => isOpen(key, atFirst.includes(key)));
    const opensAllWanted = (variant: Variant) =>
      wanted.every((key) => variant.opened.includes(key));
    const chosen = variants.find(opensAllWanted) ?? AS_IT_STANDS;
    const closed = allKeys.filter((key) => !chosen.opened.includes(key));
    if (chosen.tile !== null) {
      return { ...box(useTile(pools, chosen.tile), 0, sources), planned, closed };
    }
    const children = (planned.frame?.children ?? []).map((child) => box(tile, child, sources));
    const painting = paintingOf(pools, tile, number);
    return { tile, slot: planned, planned, painting, children, closed, sources };
  }

  return box(useTile(pools, root), 0, new Map());
}
