/** The nodes of one step, from the records of graphscope/explorer/offline/facts.py. */

import type { Change, Hits, Mode, Panel, Section, Selection, Side, Span } from "../protocol";
import { at, type Pool, sums } from "./pool";

export type Pools = Record<"graphs" | "words" | "lists" | "rows", Pool>;

/** A node on one side. The numbers are those of records. */
interface Node {
  side: Side;
  name: string;
  path: string;
  id: number;
  words: number;
  /** The ids of its earlier and later selves and stand-ins, closest first. */
  line: number;
  rows: number[];
}

/** A node on both sides of the step, or on the one that has it. */
export type Entry = Partial<Record<Side, Node>> & { change?: Change };

interface Stored {
  levels: [before: number | null, after: number, pairs: number | null][];
  told: [side: Side, path: string, rows: number][];
}

type Row = [section: string, folded: boolean, label: string, value: Span[]];
type Words = [title: string, isData: boolean, words: string];

const MOST_HITS = 50;
const EDITS = "What this step did";

export function selectionOf({ before, after }: Entry): Selection {
  return { before: before?.path, after: after?.path };
}

function seenIn({ before, after }: Entry, mode: Mode): Node {
  return (mode === "before" ? (before ?? after) : (after ?? before)) as Node;
}

export class Nodes {
  readonly entries: Entry[] = [];
  private readonly paths = { before: new Map<string, Entry>(), after: new Map<string, Entry>() };
  private readonly told = new Map<Entry | undefined, number>();

  constructor(
    private readonly pools: Pools,
    record: number,
  ) {
    const { levels, told } = pools.graphs<Stored>(record);
    for (const [old, now, pairs] of levels) {
      const before = old === null ? [] : this.graph("before", old);
      const partners = pairs === null ? undefined : sums(pools.graphs(pairs));
      const gone = new Set(before);
      this.graph("after", now).forEach((after, i) => {
        const partner = partners?.[i] ?? 0;
        const source = before[(partner >> 1) - 1];
        const edit = partner & 1 ? "changed" : undefined;
        if (source) gone.delete(source);
        this.entries.push({ before: source, after, change: partners && !source ? "added" : edit });
      });
      for (const node of gone) this.entries.push({ before: node, change: "removed" });
    }
    for (const entry of this.entries) {
      for (const node of [entry.before, entry.after]) {
        if (node) this.paths[node.side].set(node.path, entry);
      }
    }
    for (const [side, path, rows] of told) this.told.set(this.paths[side].get(path), rows);
  }

  find({ before, after }: Selection): Entry | undefined {
    const on = (side: Side, path?: string) =>
      path === undefined ? undefined : this.paths[side].get(path);
    return on("after", after) ?? on("before", before);
  }

  /** The same node in this step, or what stands in for it. */
  follow(entry: Entry): Entry | undefined {
    const line = this.pools.lists<number[]>(seenIn(entry, "after").line);
    for (const side of ["after", "before"] as const) {
      const byId = new Map(this.entries.toReversed().map((other) => [other[side]?.id, other]));
      const found = line.map((id) => byId.get(id)).find(Boolean);
      if (found) return found;
    }
    return undefined;
  }

  panel(entry: Entry, mode: Mode, order: string[]): Panel {
    const { lists, rows, words } = this.pools;
    const { before, after, change } = entry;
    const node = seenIn(entry, mode);
    const read = (list?: number) =>
      list === undefined ? [] : lists<number[]>(list).map((row) => rows<Row>(row));
    const all = read(this.told.get(entry)).filter(([, , label]) => label !== "was named");
    if (before && after && before.name !== after.name) {
      const [label, other] = node === after ? ["was named", before] : ["renamed to", after];
      all.push([EDITS, false, label, [other.name]]);
    }
    // A graph's rows are stored once, with the links to its nodes as if it were a step's After.
    const onSide = (span: Span): Span =>
      typeof span === "object" && span.node && span.step === undefined
        ? { ...span, node: { [node.side]: span.node.after } }
        : span;
    const sections = new Map<string, Section>();
    for (const [title, folded, label, value] of all.concat(node.rows.flatMap(read))) {
      if (!sections.has(title)) sections.set(title, { title, folded, rows: [] });
      sections.get(title)?.rows.push([label, value.map(onSide)]);
    }
    return {
      title: words<Words>(node.words)[0],
      subtitle: node.path,
      change,
      sections: order.flatMap((title) => sections.get(title) ?? []),
      selection: selectionOf(entry),
    };
  }

  /** Ranks as graphscope/explorer/search.py does. */
  search(query: string, mode: Mode, prefix: string): Hits {
    const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.entries.flatMap((entry) => {
      const node = seenIn(entry, mode);
      if ((mode !== "diff" && mode !== node.side) || !node.path.startsWith(prefix)) return [];
      const [title, isData, words] = this.pools.words<Words>(node.words);
      const path = node.path.toLowerCase();
      const text = `${path.split("/").at(-1)} ${words}`.replace("\n", () => `\n${path} `);
      const places = terms.map((term) => text.indexOf(term));
      const exact = `/${path}`.endsWith(`/${terms.join(" ")}`);
      if (!exact && places.includes(-1)) return [];
      const rank = exact ? 0 : text.slice(0, Math.max(0, ...places)).split("\n").length;
      return [{ entry, title, path: node.path, order: 2 * rank + Number(isData) }];
    });
    const best = found.sort((a, b) => a.order - b.order).slice(0, MOST_HITS);
    return {
      total: found.length,
      hits: best.map(({ entry, title, path }) => [title, path, selectionOf(entry)]),
    };
  }

  private graph(side: Side, record: number): Node[] {
    const { graphs, words } = this.pools;
    const [prefix, ...numbers] = graphs<[string, ...number[]]>(record);
    const columns = numbers.map((column) => sums(graphs(column)));
    return (columns[0] ?? []).map((_, i) => {
      const [named = 0, found = 0, id = 0, line = 0, ...rows] = columns.map((all) => at(all, i));
      const name = words<string>(named);
      return { side, name, path: prefix + name, id, words: found, line, rows };
    });
  }
}
