/** Sets the painter's tiles side by side, as the picture that the kernel would have sent. */

import type { Picture, Rect, Severity, View } from "../protocol";
import { around, type EdgeMarkup, type Fitted, fit } from "./stretch";
import { groupsAround, type Pools, unfold } from "./tiles";

/** One mode of one step. */
export interface Sheet {
  tile: number;
  /** The nodes with a finding, the gravest first. */
  marks: [path: string, Severity][];
  legend: Picture["banners"];
  frame: number;
  listing: number;
}

export interface Markup {
  edges: EdgeMarkup;
  marks: Record<Severity, string>;
}

type Drawing = Omit<Picture, "banners" | "about">;

const MARK = 9;
const UNIT = 1e13;

/** Fills in the numbers that the painter left open: see TITLE_X, WIDTH and HEIGHT in tiles.py. */
function sized<T>(painted: T, titleX: number, width: number, height: number): T {
  const text = JSON.stringify(painted).replace(
    /(?<!\d)(?:[789]0{9}|[678]9{9})\d{4}(?!\d)/g,
    (n) => {
      const which = Math.round(Number(n) / UNIT);
      return String(Number(n) - which * UNIT + ([titleX, width, height][which - 7] ?? 0));
    },
  );
  return JSON.parse(text);
}

function moved([left, top, width, height]: Rect, x: number, y: number): Rect {
  return [Math.round(x + left), Math.round(y + top), width, height];
}

function part([rect, markup]: [Rect, string], x: number, y: number): [Rect, string] {
  return [moved(rect, x, y), `<g transform="translate(${x} ${y})">${markup}</g>`];
}

const indexes = new Map<number, Map<string, string[]>>();

export function assemble(
  pools: Pools,
  { tile, marks }: Sheet,
  frame: Picture["frame"],
  view: View,
  markup: Markup,
): Drawing {
  const keysOf = (path: string) => {
    if (!indexes.has(tile)) indexes.set(tile, groupsAround(pools, tile));
    return indexes.get(tile)?.get(path) ?? [];
  };
  const root = fit(unfold(pools, tile, view, new Set(view.reveal?.flatMap(keysOf))), markup.edges);
  const [frames, lines, boxes]: [Drawing["parts"], Drawing["parts"], Drawing["parts"]] = [
    [],
    [],
    [],
  ];
  const [nodes, removed] = [new Map<string, Rect>(), new Map<string, Rect>()];
  const [groups, hiding] = [new Map<string, Rect>(), new Map<string, Rect>()];
  const outline: Drawing["outline"] = [];
  const places: { rects: Rect[]; fold: boolean }[] = [];
  const placesOf = new Map<object, typeof places>();

  function visit(fitted: Fitted, x: number, y: number): void {
    const { box, size, origin } = fitted;
    const { slot } = box;
    const area: Rect = [x, y, ...size];
    const figure = slot.frame ? sized(box.figure, fitted.titleX, ...size) : box.figure;
    const [content, shade] = figure;
    if (content) {
      (slot.frame ? frames : boxes).push(part([[-1, -1, size[0] + 2, size[1] + 2], content], x, y));
    }
    for (const [path, gone, rect] of figure[2]) {
      const side = gone ? removed : nodes;
      if (!side.has(path)) side.set(path, moved(rect, x, y));
    }
    for (const [key, rect] of figure[3]) groups.set(key, moved(rect, x, y));
    for (const key of box.closed) hiding.set(key, area);
    if (shade) outline.push([area, shade]);
    if (slot.place) {
      const ofTile = placesOf.get(box.wires) ?? [];
      placesOf.set(box.wires, ofTile);
      const place = ofTile[slot.place] ?? { rects: [], fold: slot.kind === "fold" };
      if (!place.rects.length) places.push(place);
      ofTile[slot.place] = place;
      place.rects.push([x, y, size[0], slot.head ?? size[1]]);
    }
    const [left, top] = [x + origin[0], y + origin[1]];
    for (const edge of fitted.edges) lines.push(part(edge, left, top));
    for (const [child, [middle, down]] of fitted.children) {
      visit(child, left + middle - Math.floor(child.size[0] / 2), top + down);
    }
    for (const label of slot.labels) boxes.push(part(label, x + (size[0] >> 1), y + size[1]));
  }
  visit(root, 0, 0);

  const spots = new Map<string, [Rect, string]>();
  const marked: Rect[] = [];
  for (const [path, severity] of marks) {
    const own = nodes.get(path) ?? removed.get(path);
    const area =
      own ??
      keysOf(path)
        .flatMap((key) => [hiding.get(key)])
        .find(Boolean);
    if (!area) continue;
    if (own && severity !== "note") marked.push(own);
    const isRow = area[3] < 20 && area[2] > 40;
    const [x, y] = isRow ? [area[0] - 4, area[1] + 8] : area;
    const sign = part([[-MARK, -MARK, 2 * MARK, 2 * MARK], markup.marks[severity]], x, y);
    if (!spots.has(`${x} ${y}`)) spots.set(`${x} ${y}`, sign);
  }
  const reading = (a: Rect, b: Rect) => a[1] - b[1] || a[0] - b[0];
  const changes = [false, true].flatMap((fold) =>
    places
      .filter((place) => place.fold === fold)
      .map(({ rects }) => around(rects))
      .sort(reading),
  );
  const [width, height] = root.size;
  return {
    width,
    height,
    parts: [...frames, ...lines, ...boxes, ...spots.values()],
    nodes: [...nodes],
    removed: [...removed],
    groups: [...groups],
    changes,
    outline,
    marked,
    frame: sized(frame, 0, Math.max(0, width - root.box.slot.size[0]), height),
  };
}
