/** Draws the edges of a frame anew, after its children have changed their sizes. */

import type { Picture, Rect } from "../protocol";
import { union } from "../rects";
import type { Child, Grid, Ports } from "./grid";
import { append, at } from "./pool";
import type { Frame, Segment } from "./records";
import type { Box, Link, Source } from "./tiles";

/** For each change, the painter's markup of an edge, with `$line` and `$tips` to fill in. */
export type EdgeMarkup = { plain: string; tipped: string }[];

/** An edge from one source: each segment at which it ends, with what it brings there. */
type Edge = Map<Segment, Link[]>;

/** The edges that share a net. A net that left a fold has an edge for each box now seen in it. */
export type Net = Map<Source | undefined, Edge>;

const TIP = 7;
const STEM_GAP = 14;
const EDGE_GAP = 5;
const WIDEST_NET = 24;
const CHANGED = 3;

export function netsOf(box: Box, frame: Frame): Net[] {
  const nets = new Map<number, Net>();
  for (const segment of frame.segments) {
    const net: Net = nets.get(segment.net) ?? new Map();
    nets.set(segment.net, net);
    for (const wire of segment.wires) {
      for (const link of at(box.tile.wires, wire)) {
        const source = box.sources.get(link.value);
        const edge: Edge = net.get(source) ?? new Map();
        net.set(source, edge);
        append(edge, segment, link);
      }
    }
  }
  return [...nets.values()];
}

/** A wire to a fold has one change, though each box in the fold may read the value with its own. */
function portsFor(ports: Ports, links: Link[]): number[] {
  const xs = links.flatMap(({ value, change }) => {
    const byChange = ports.get(value) ?? [];
    return byChange[change] ?? byChange.flat();
  });
  return [...new Set(xs)];
}

/** The path data of one edge. Its branches share their upper parts, which are drawn once. */
interface Strokes {
  change: number;
  lines: Set<string>;
  tips: Set<string>;
  areas: Rect[];
}

export class Router {
  readonly edges: Picture["parts"] = [];
  /** Those that the edges are drawn with. */
  readonly changes = new Set<number>();
  readonly entries: Ports = new Map();
  readonly exits: Ports = new Map();
  /** For each lane, the segment that comes into it. */
  private readonly intoLane = new Map<number, Segment>();
  /** For each group that the user closed, the changes of the edges that leave it. */
  private readonly stems = new Map<Child, number[]>();

  constructor(
    private readonly frame: Frame,
    private readonly children: Child[],
    private readonly grid: Grid,
    private readonly markup: EdgeMarkup,
  ) {
    for (const segment of frame.segments) {
      if (segment.lower >= children.length) this.intoLane.set(segment.lower, segment);
    }
  }

  /** The edges of a net run side by side in its lanes. */
  drawNet(net: Net): void {
    const gap = Math.min(EDGE_GAP, WIDEST_NET / net.size);
    const middle = (net.size - 1) / 2;
    for (const [index, edge] of [...net.values()].entries()) {
      this.drawEdge(edge, Math.round((index - middle) * gap));
    }
  }

  private drawEdge(edge: Edge, laneOffset: number): void {
    const changes = [...new Set([...edge.values()].flat().map((link) => link.change))];
    const change = changes.length > 1 ? CHANGED : at(changes, 0);
    const strokes: Strokes = { change, lines: new Set(), tips: new Set(), areas: [] };
    for (const [last, links] of edge) {
      let segment: Segment | undefined = last;
      while (segment) {
        this.drawSegment(segment, links, laneOffset, strokes);
        segment = this.intoLane.get(segment.upper);
      }
    }
    if (strokes.lines.size === 0) return;
    this.changes.add(change);
    const { plain, tipped } = at(this.markup, change);
    const template = strokes.tips.size > 0 ? tipped : plain;
    const content = template
      .replace("$line", [...strokes.lines].join(""))
      .replace("$tips", [...strokes.tips].join(""));
    this.edges.push([strokes.areas.reduce(union), content]);
  }

  /** Runs down through the upper rank, bends in the channel, and ends at the top of the lower. */
  private drawSegment(segment: Segment, links: Link[], laneOffset: number, strokes: Strokes): void {
    const { ranks, origin, size } = this.grid;
    const { rank } = at(this.frame.vertices, segment.lower);
    const entersFrame = rank === 1;
    const leavesFrame = rank === ranks.length - 1;
    const reader = this.children[segment.lower];
    const hasTip = reader !== undefined && !reader.ports && reader.box.slot.kind !== "badge";

    const top = entersFrame ? -origin.y : this.topOf(segment.upper);
    const bendStart = at(ranks, rank - 1).bottom;
    const rankTop = at(ranks, rank).top;
    const bendEnd = hasTip ? rankTop - (TIP - 1) : rankTop;
    const bottom = leavesFrame ? size.height - origin.y : bendEnd;
    const middle = Math.floor((bendStart + bendEnd) / 2);

    const starts = this.wasClosed(segment.upper)
      ? [this.stemOf(segment.upper, strokes.change)]
      : this.xsOn(segment.upper, segment.startX, "exits", links, laneOffset);
    const ends = this.xsOn(segment.lower, segment.endX, "entries", links, laneOffset);
    for (const end of ends) {
      for (const start of starts) {
        const bend = `C${start} ${middle} ${end} ${middle} ${end} ${bendEnd}`;
        strokes.lines.add(`M${start} ${top}V${bendStart}${bend}V${bottom}`);
        strokes.areas.push([start - 5, top, 10, 0], [end - 5, Math.max(rankTop, bottom), 10, 0]);
        if (entersFrame) this.notePort(this.entries, links, start);
      }
      if (hasTip) strokes.tips.add(`M${end} ${rankTop}l-4-${TIP}h8z`);
      if (leavesFrame) this.notePort(this.exits, links, end);
    }
  }

  /** Where an edge from a vertex starts: under a child, or at the top of a lane. */
  private topOf(vertex: number): number {
    const child = this.children[vertex];
    if (child) return at(this.grid.tops, vertex) + child.size.height;
    return at(this.grid.ranks, at(this.frame.vertices, vertex).rank).top;
  }

  /** Whether a vertex is a fold, in the place of a frame. */
  private wasClosed(vertex: number): boolean {
    const box = this.children[vertex]?.box;
    return box?.slot.kind === "fold" && box.planned.frame !== undefined;
  }

  /** Edges of one change leave a fold as one, to the left of its label. */
  private stemOf(vertex: number, change: number): number {
    const fold = at(this.children, vertex);
    if (!this.stems.get(fold)?.includes(change)) append(this.stems, fold, change);
    const position = this.stems.get(fold)?.indexOf(change) ?? 0;
    const rightmost = Math.floor((Math.max(fold.box.slot.stems - 1, 0) * STEM_GAP) / 2);
    return at(this.grid.xs, vertex) + rightmost - position * STEM_GAP;
  }

  /** Where a segment meets a vertex now, given where it did in the layout. */
  private xsOn(
    vertex: number,
    plannedX: number,
    side: "entries" | "exits",
    links: Link[],
    laneOffset: number,
  ): number[] {
    const middle = at(this.grid.xs, vertex);
    const child = this.children[vertex];
    if (!child) return [middle + laneOffset];
    if (child.ports) {
      const left = middle - child.size.width / 2;
      return portsFor(child.ports[side], links).map((port) => left + port);
    }
    const shrinking = Math.min(1, child.size.width / child.box.planned.size.width);
    return [middle + Math.round((plannedX - at(this.frame.vertices, vertex).x) * shrinking)];
  }

  private notePort(ports: Ports, links: Link[], x: number): void {
    for (const { value, change } of links) {
      const byChange = ports.get(value) ?? [];
      byChange[change] = [...(byChange[change] ?? []), this.grid.origin.x + x];
      ports.set(value, byChange);
    }
  }
}
