/**
 * Makes room in a laid-out frame for children that the user opened or closed. The rows and their
 * order stay as Graphviz had them, so an edge still runs in its lane and bends only between rows.
 */

import type { Picture, Rect } from "../protocol";
import { at } from "./pool";
import type { Box, Frame, Hop, Pair } from "./tiles";

/** For each change, the painter's markup of an edge without and with tips. */
export type EdgeMarkup = [string, string][];
/** Where each link crosses an edge of a frame, from the frame's left. */
type Ports = Map<number, number[]>;

export interface Fitted {
  box: Box;
  size: Pair;
  titleX: number;
  origin: Pair;
  /** Each with the middle of its top edge. Like the edges, from the origin. */
  children: [Fitted, Pair][];
  edges: Picture["parts"];
  /** Only a frame that edges run through has them. */
  ports?: { entries: Ports; exits: Ports };
}

const MARGIN = 14;
const TIP = 7;
const STRAND_GAP = 5;
const CHANGED = 3;
/** Stands for what a stub's wire carries. */
const NO_VALUE = -4;

export function fit(box: Box, markup: EdgeMarkup): Fitted {
  const { frame, size, kind } = box.slot;
  if (!frame) return { box, size, titleX: 0, origin: [0, 0], children: [], edges: [] };
  const children = box.children.map((child) => fit(child, markup));
  const strands = strandsOf(box, frame);
  const untouched =
    children.every((child) => child.size === child.box.planned.size) &&
    strands.every((net) => net.size <= 1);
  const grid = untouched ? gridOf(box, frame) : stretched(box, frame, children);
  const { edges, ...ports } = route(frame, children, strands, grid, markup);
  return {
    box,
    size: grid.size,
    titleX: grid.titleX,
    origin: grid.origin,
    children: children.map((child, i) => [child, [at(grid.xs, i), at(grid.ys, i)]]),
    edges: untouched ? frame.edges : edges,
    ports: kind === "host" ? undefined : ports,
  };
}

/** Where a frame's vertices and rows are. */
interface Grid extends Pick<Fitted, "size" | "titleX" | "origin"> {
  xs: number[];
  ys: number[];
  rows: Pair[];
}

function gridOf({ slot }: Box, { vertices, anchors, rows, origin, title }: Frame): Grid {
  const [xs, ys] = [vertices.map(([, x]) => x), anchors.map(([, y]) => y)];
  return { xs, ys, rows, origin, size: slot.size, titleX: title[0] };
}

function stretched({ slot }: Box, frame: Frame, children: Fitted[]): Grid {
  const { vertices, origin, title } = frame;
  const rooms = children.map(({ box: { slot, planned }, size }, i): Pair => {
    const width = size === planned.size ? at(vertices, i)[2] : Math.max(size[0], slot.room[0]);
    const grown = size !== slot.size && slot.head === null;
    return [grown ? size[0] : width, size[1] + slot.room[1] - slot.size[1]];
  });
  const widths = vertices.map(([, , width], i) => rooms[i]?.[0] ?? width);
  const xs = vertices.map(([, x]) => x);
  const members = frame.rows.map((): number[] => []);
  for (const [i, [row]] of vertices.entries()) at(members, row).push(i);
  for (const row of members) {
    // Neighbours keep their gaps, and the vertex that changes most keeps its middle.
    row.sort((a, b) => at(xs, a) - at(xs, b));
    const halves = row.map((i) => Math.ceil((at(widths, i) - at(vertices, i)[2]) / 2));
    const pivot = halves.reduce((a, h, b) => (Math.abs(h) > Math.abs(at(halves, a)) ? b : a), 0);
    let shift = -halves.slice(0, pivot).reduce((sum, half) => sum + 2 * half, halves[pivot] ?? 0);
    row.forEach((i, k) => {
      xs[i] = at(xs, i) + shift + at(halves, k);
      shift += 2 * at(halves, k);
    });
  }

  const swings = frame.rows.map(() => 0);
  for (const [, upper, lower, from, to] of frame.hops) {
    const [row, old] = at(vertices, lower);
    const moved = at(xs, lower) - old - at(xs, upper) + at(vertices, upper)[1];
    const reach = (i: number) => (children[i]?.ports && at(widths, i) - at(vertices, i)[2]) || 0;
    const swing = Math.abs(to - from + moved) + Math.abs(reach(upper) + reach(lower)) / 2;
    if (swing > Math.abs(to - from)) swings[row] = Math.max(at(swings, row), swing);
  }
  let y = 0;
  const rows = frame.rows.map(([top], row): Pair => {
    const swing = at(swings, row);
    const channel = Math.round(Math.min(23 + swing / 7, 55 + swing / 24, 120));
    const start = y + Math.max(top - (frame.rows[row - 1]?.[1] ?? 0), swing && channel);
    y = start + Math.max(0, ...at(members, row).map((i) => rooms[i]?.[1] ?? 0));
    return [start, y];
  });
  const ys = frame.anchors.slice(0, children.length).map(([, old], i) => {
    const [row] = at(vertices, i);
    const [top, bottom] = at(rows, row);
    return old === at(frame.rows, row)[0] ? top : bottom - at(rooms, i)[1];
  });

  // A title that had to dodge the edges that come in stays beside them.
  const titleAt = title[0] - origin[0];
  const entering = at(members, 0).map((i) => at(xs, i));
  const reach = (side: 1 | -1) =>
    xs.reduce((most, x, i) => Math.max(most, side * x + at(widths, i) / 2 + MARGIN), -Infinity);
  const left = Math.floor(Math.min(-reach(-1), entering.length ? titleAt - 10 : Infinity));
  const titleX = entering.some((x) => x < titleAt) ? titleAt - left : 10;
  const content = reach(1) - left;
  const width = 2 * Math.ceil(Math.max(content, titleX + title[1] + 10) / 2);
  const spare = entering.length ? 0 : Math.floor((width - content) / 2);
  const height = slot.size[1] + y - (frame.rows.at(-1)?.[1] ?? 0);
  return { xs, ys, rows, titleX, origin: [spare - left, origin[1]], size: [width, height] };
}

/** The links that end with each hop. */
type Strand = Map<Hop, number[]>;

/** A net that stood for all that leaves a fold parts into a strand for each box in it. */
function strandsOf({ wires, sources }: Box, { hops }: Frame): Map<string | undefined, Strand>[] {
  const nets: Map<string | undefined, Strand>[] = [];
  for (const hop of hops) {
    const net = nets[hop[0]] ?? new Map<string | undefined, Strand>();
    nets[hop[0]] = net;
    for (const wire of hop[5]) {
      const links = at(wires, wire);
      for (const link of links.length ? links : [NO_VALUE]) {
        const source = sources.get(link >> 2);
        const strand: Strand = net.get(source) ?? new Map();
        net.set(source, strand.set(hop, [...(strand.get(hop) ?? []), link]));
      }
    }
  }
  return nets;
}

/** A wire to a fold is one link, though the boxes in it may each read the value in their own way. */
function portsOf(ports: Ports, links: number[]): number[] {
  const alike = (link: number) => [0, 1, 2, 3].flatMap((i) => ports.get((link & ~3) + i) ?? []);
  return [...new Set(links.flatMap((link) => ports.get(link) ?? alike(link)))];
}

function route(
  { hops, vertices }: Frame,
  children: Fitted[],
  nets: Map<string | undefined, Strand>[],
  { xs, ys, rows, origin, size }: Grid,
  markup: EdgeMarkup,
) {
  const edges: Picture["parts"] = [];
  const [entries, exits]: [Ports, Ports] = [new Map(), new Map()];
  const into = new Map(hops.filter((hop) => !children[hop[2]]).map((hop) => [hop[2], hop]));
  const note = (ports: Ports, links: number[], x: number) => {
    for (const link of links) ports.set(link, [...(ports.get(link) ?? []), origin[0] + x]);
  };

  /** Where a hop meets a vertex, given where it did in the layout. */
  const meets = (i: number, x: number, side: "entries" | "exits", links: number[], by: number) => {
    const child = children[i];
    if (!child) return [at(xs, i) + by];
    const left = at(xs, i) - child.size[0] / 2;
    if (child.ports) return portsOf(child.ports[side], links).map((port) => left + port);
    const scale = Math.min(1, child.size[0] / child.box.planned.size[0]);
    return [at(xs, i) + Math.round((x - at(vertices, i)[1]) * scale)];
  };

  const draw = (strand: Strand, by: number) => {
    const lines = new Set<string>();
    const tips = new Set<string>();
    const points: Pair[] = [];
    for (const [last, links] of strand) {
      for (let hop: Hop | undefined = last; hop; hop = into.get(hop[1])) {
        const [, upper, lower, from, to] = hop;
        const [row] = at(vertices, lower);
        const [above, below] = [children[upper], children[lower]];
        const inner = above ? at(ys, upper) + above.size[1] : at(rows, row - 1)[0];
        const top = row === 1 ? -origin[1] : inner;
        const [leave, foot] = [at(rows, row - 1)[1], at(rows, row)[0]];
        const tipped = below && !below.ports && below.box.slot.kind !== "badge";
        const arrive = foot - (tipped ? TIP - 1 : 0);
        const bottom = row === rows.length - 1 ? size[1] - origin[1] : arrive;
        const middle = Math.floor((leave + arrive) / 2);
        for (const end of meets(lower, to, "entries", links, by)) {
          for (const start of meets(upper, from, "exits", links, by)) {
            const bend = `C${start} ${middle} ${end} ${middle} ${end} ${arrive}`;
            lines.add(`M${start} ${top}V${leave}${bend}V${bottom}`);
            points.push([start, top], [end, Math.max(foot, bottom)]);
            if (row === 1) note(entries, links, start);
          }
          if (tipped) tips.add(`M${end} ${foot}l-4-${TIP}h8z`);
          if (row === rows.length - 1) note(exits, links, end);
        }
      }
    }
    if (!lines.size) return;
    const changes = new Set([...strand.values()].flat().map((link) => link & 3));
    const [plain, tipped] = at(markup, changes.size > 1 ? CHANGED : at([...changes], 0));
    const content = (tips.size ? tipped : plain)
      .replace("$line", [...lines].join(""))
      .replace("$tips", [...tips].join(""));
    edges.push([around(points.map(([x, y]) => [x - 5, y, 10, 0])), content]);
  };

  nets.forEach((net) => {
    const gap = Math.min(STRAND_GAP, 24 / net.size);
    [...net.values()].forEach((strand, i) => {
      draw(strand, Math.round((i - (net.size - 1) / 2) * gap));
    });
  });
  return { edges, entries, exits };
}

export function around(rects: Rect[]): Rect {
  return rects.reduce((a, b) => {
    const [x, y] = [Math.min(a[0], b[0]), Math.min(a[1], b[1])];
    return [x, y, Math.max(a[0] + a[2], b[0] + b[2]) - x, Math.max(a[1] + a[3], b[1] + b[3]) - y];
  });
}
