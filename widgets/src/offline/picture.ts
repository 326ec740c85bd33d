/** Sets the painter's tiles side by side, as the picture that the kernel would have sent. */

import type { Picture, Rect, Severity, View } from "../protocol";
import { edgesOf, inReadingOrder, type Point, type Size, sizeOf, union } from "../rects";
import type { EdgeMarkup } from "./edges";
import { type Fitted, fit } from "./fitting";
import { type FrameMarkup, frameAround, type StoredFrame } from "./frame";
import { at } from "./pool";
import type { Painting, TilePools } from "./records";
import { type Box, CHANGES, groupsAround, labelled, type UsedTile, unfold } from "./tiles";

/** The picture of one side of one step. The numbers are those of records. */
export interface StoredView {
  tile: number;
  /** The nodes with a finding, the gravest first. */
  marks: [path: string, severity: Severity][];
  legend: Picture["banners"];
  frame: number;
}

/** The painter's markup for what the browser has to place itself. */
export interface Markup extends FrameMarkup {
  edges: EdgeMarkup;
  marks: Record<Severity, string>;
}

type Drawing = Omit<Picture, "banners" | "about">;
type Part = Picture["parts"][number];

const MARK_RADIUS = 9;
/** OPEN_SIZE of paintings.py: the painter's stand-ins for numbers that only the browser knows. */
const OPEN_SIZE = { titleX: 7e13, width: 8e13, height: 9e13 };
const NEAR_OPEN_SIZE = 1e4;

/** Fills in the numbers that the painter left open, keeping what it added to or took from them. */
function sized(painted: Painting, real: Size & { titleX: number }): Painting {
  const text = JSON.stringify(painted).replace(/(?<!\d)\d{14}(?!\d)/g, (digits) => {
    for (const name of ["titleX", "width", "height"] as const) {
      const offset = Number(digits) - OPEN_SIZE[name];
      if (Math.abs(offset) < NEAR_OPEN_SIZE) return String(real[name] + offset);
    }
    return digits;
  });
  return JSON.parse(text);
}

function movedRect([left, top, width, height]: Rect, by: Point): Rect {
  return [Math.round(by.x + left), Math.round(by.y + top), width, height];
}

function movedPart([bounds, markup]: Part, by: Point): Part {
  return [movedRect(bounds, by), `<g transform="translate(${by.x} ${by.y})">${markup}</g>`];
}

/** Changed boxes that "next change" visits together. */
interface ChangedPlace {
  area: Rect;
  isFold: boolean;
}

/** Collects a picture's parts in three layers, as painting.py does. */
class Canvas {
  readonly frames: Part[] = [];
  readonly edges: Part[] = [];
  readonly boxes: Part[] = [];
  readonly nodes = new Map<string, Rect>();
  readonly removed = new Map<string, Rect>();
  readonly groups = new Map<string, Rect>();
  /** For each closed group, the box that stands for it. */
  readonly folds = new Map<string, Rect>();
  readonly outline: Drawing["outline"] = [];
  /** The entries that the legend needs. */
  readonly meanings = new Set<string | null>();
  private readonly places: ChangedPlace[] = [];
  private readonly placesOfTile = new Map<UsedTile, ChangedPlace[]>();

  /** Paints a box and all that is in it, with its top left corner at `corner`. */
  add(fitted: Fitted, corner: Point): void {
    const { box, size, inside } = fitted;
    this.paint(fitted, corner);
    this.noteChange(box, [corner.x, corner.y, size.width, box.slot.shapeHeight ?? size.height]);
    if (inside) {
      const { grid } = inside;
      const origin = { x: corner.x + grid.origin.x, y: corner.y + grid.origin.y };
      for (const edge of inside.edges) this.edges.push(movedPart(edge, origin));
      for (const change of inside.changes) this.meanings.add(at(CHANGES, change));
      for (const [index, child] of inside.children.entries()) {
        const x = origin.x + at(grid.xs, index) - Math.floor(child.size.width / 2);
        this.add(child, { x, y: origin.y + at(grid.tops, index) });
      }
    }
    const bottomMiddle = { x: corner.x + Math.floor(size.width / 2), y: corner.y + size.height };
    for (const label of labelled(box).labels) this.boxes.push(movedPart(label, bottomMiddle));
  }

  /** The places with changes in reading order, and then the folds that hide more. */
  changes(): Rect[] {
    const areas = (isFold: boolean) =>
      this.places
        .filter((place) => place.isFold === isFold)
        .map((place) => place.area)
        .sort(inReadingOrder);
    return [...areas(false), ...areas(true)];
  }

  private paint({ box, size, inside }: Fitted, corner: Point): void {
    const area: Rect = [corner.x, corner.y, size.width, size.height];
    let { painting } = box;
    if (inside) painting = sized(painting, { ...size, titleX: inside.grid.titleX });
    if (painting.markup) {
      const layer = inside ? this.frames : this.boxes;
      const bounds: Rect = [-1, -1, size.width + 2, size.height + 2];
      layer.push(movedPart([bounds, painting.markup], corner));
    }
    for (const [path, isRemoved, rect] of painting.nodes) {
      const side = isRemoved ? this.removed : this.nodes;
      if (!side.has(path)) side.set(path, movedRect(rect, corner));
    }
    for (const [key, rect] of painting.groups) this.groups.set(key, movedRect(rect, corner));
    for (const meaning of painting.legend) this.meanings.add(meaning);
    for (const key of box.closed) this.folds.set(key, area);
    if (painting.minimapKind) this.outline.push([area, painting.minimapKind]);
  }

  private noteChange({ slot, tile }: Box, area: Rect): void {
    if (slot.place === null) return;
    const ofTile = this.placesOfTile.get(tile) ?? [];
    this.placesOfTile.set(tile, ofTile);
    const known = ofTile[slot.place];
    if (known) {
      known.area = union(known.area, area);
      return;
    }
    const place = { area, isFold: slot.kind === "fold" };
    ofTile[slot.place] = place;
    this.places.push(place);
  }
}

/** The top left corner of a box, or the left end of a row in one. */
function markSpot(area: Rect): Point {
  const { left, top } = edgesOf(area);
  const { width, height } = sizeOf(area);
  const isRow = height < 20 && width > 40;
  return isRow ? { x: left - 4, y: top + 8 } : { x: left, y: top };
}

/** By the first tile of a picture. Working them out reads every tile, so it is done when needed. */
const groupsAroundPaths = new Map<number, Map<string, string[]>>();

export function assemble(
  pools: TilePools,
  stored: StoredView,
  frame: StoredFrame,
  view: View,
  markup: Markup,
): Drawing {
  function groupsAroundPath(path: string): string[] {
    const known = groupsAroundPaths.get(stored.tile) ?? groupsAround(pools, stored.tile);
    groupsAroundPaths.set(stored.tile, known);
    return known.get(path) ?? [];
  }

  const needed = new Set(view.reveal?.flatMap(groupsAroundPath));
  const root = fit(unfold(pools, stored.tile, view, needed), markup.edges);
  const canvas = new Canvas();
  canvas.add(root, { x: 0, y: 0 });

  function foldThatHides(path: string): Rect | undefined {
    const key = groupsAroundPath(path).find((candidate) => canvas.folds.has(candidate));
    return key === undefined ? undefined : canvas.folds.get(key);
  }

  // Of several marks at one spot, the first is the gravest and the one shown.
  const marksAt = new Map<string, Part>();
  const marked: Rect[] = [];
  const markBounds: Rect = [-MARK_RADIUS, -MARK_RADIUS, 2 * MARK_RADIUS, 2 * MARK_RADIUS];
  for (const [path, severity] of stored.marks) {
    const own = canvas.nodes.get(path) ?? canvas.removed.get(path);
    if (own && severity !== "note") marked.push(own);
    const area = own ?? foldThatHides(path);
    if (!area) continue;
    const spot = markSpot(area);
    const key = `${spot.x} ${spot.y}`;
    if (!marksAt.has(key)) marksAt.set(key, movedPart([markBounds, markup.marks[severity]], spot));
  }

  const { width, height } = root.size;
  return {
    width,
    height,
    parts: [...canvas.frames, ...canvas.edges, ...canvas.boxes, ...marksAt.values()],
    nodes: [...canvas.nodes],
    removed: [...canvas.removed],
    groups: [...canvas.groups],
    changes: canvas.changes(),
    outline: canvas.outline,
    marked,
    frame: frameAround(root.size, canvas.meanings, frame, markup),
  };
}
