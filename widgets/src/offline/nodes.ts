/** The nodes of one step, from the records of graphscope/explorer/offline/facts.py. */

import type { Change, Mode, Panel, Section, Selection, Side, Span } from "../protocol";
import { at, type Pool, sums } from "./pool";
import type { Searchable, Words } from "./search";

export type NodePools = Record<"graphs" | "words" | "lists" | "rows", Pool>;

/** What the page says in words that Python chooses. */
export interface Wording {
  /** The titles of the inspector's sections, in their order. */
  sectionOrder: string[];
  /** For a node on each side, the label of the row with its name on the other. */
  renaming: Record<Side, string>;
}

/** A node on one side. But for `id`, the numbers are those of records. */
interface Node {
  side: Side;
  name: string;
  path: string;
  id: number;
  words: number;
  /** The ids of its earlier and later selves and stand-ins, closest first. */
  line: number;
  /** The steps that touch it. */
  steps: number;
  /** The lists of its rows in the inspector. */
  rowLists: number[];
}

/** A node on both sides of the step, or on the one that has it. */
export type Entry = Partial<Record<Side, Node>> & { change?: Change };

interface StoredStep {
  /** A step that has one graph only has neither `before` nor `pairs`. */
  levels: { before?: number; after: number; pairs?: number }[];
  /** By side and path, the list of the rows that only this step says of a node. */
  stepRows: Record<Side, Record<string, number>>;
  /** The title of the section on what the step did. */
  editsTitle: string;
}

const ROW_LISTS = ["own", "history", "graph", "delegation"] as const;
type Column = "name" | "words" | "id" | "line" | "steps" | (typeof ROW_LISTS)[number];

interface StoredGraph {
  prefix: string;
  /** Each is a record with a number for each node, as differences. */
  columns: Record<Column, number>;
}

/** Both are differences. */
interface StoredPairs {
  /** For each node of `after` its position in `before`, or -1. */
  sources: number[];
  /** The positions in `after` of the nodes that changed. */
  changed: number[];
}

type Row = [section: string, folded: boolean, label: string, value: Span[]];

export function selectionOf({ before, after }: Entry): Selection {
  return { before: before?.path, after: after?.path };
}

function seenIn({ before, after }: Entry, mode: Mode): Node {
  return (mode === "before" ? (before ?? after) : (after ?? before)) as Node;
}

/** A graph's rows are stored once, with the links to its nodes as if it were a step's After. */
function onSide(span: Span, side: Side): Span {
  if (typeof span === "string" || !span.node || span.step !== undefined) return span;
  return { ...span, node: { [side]: span.node.after } };
}

export class Nodes {
  private readonly entries: Entry[] = [];
  private readonly byPath = { before: new Map<string, Entry>(), after: new Map<string, Entry>() };
  private readonly stepRows = new Map<Entry | undefined, number>();
  private readonly editsTitle: string;

  constructor(
    private readonly pools: NodePools,
    record: number,
  ) {
    const step = pools.graphs<StoredStep>(record);
    this.editsTitle = step.editsTitle;
    for (const { before, after, pairs } of step.levels) {
      const newNodes = this.readGraph("after", after);
      if (before === undefined || pairs === undefined) {
        for (const node of newNodes) this.add({ after: node });
      } else {
        this.addPairs(this.readGraph("before", before), newNodes, pools.graphs(pairs));
      }
    }
    for (const side of ["before", "after"] as const) {
      for (const [path, list] of Object.entries(step.stepRows[side])) {
        this.stepRows.set(this.byPath[side].get(path), list);
      }
    }
  }

  find({ before, after }: Selection): Entry | undefined {
    if (after !== undefined && this.byPath.after.has(after)) return this.byPath.after.get(after);
    return before === undefined ? undefined : this.byPath.before.get(before);
  }

  /** The same node in this step, or what stands in for it. */
  follow(entry: Entry): Entry | undefined {
    const line = this.pools.lists<number[]>(seenIn(entry, "after").line);
    for (const side of ["after", "before"] as const) {
      // Of several nodes with one id, the first is taken.
      const byId = new Map(this.entries.toReversed().map((other) => [other[side]?.id, other]));
      const closest = line.find((id) => byId.has(id));
      if (closest !== undefined) return byId.get(closest);
    }
    return undefined;
  }

  touching(entry: Entry): number[] {
    return this.pools.lists(seenIn(entry, "diff").steps);
  }

  panel(entry: Entry, mode: Mode, wording: Wording): Panel {
    const node = seenIn(entry, mode);
    const rows = this.readRows(this.stepRows.get(entry));
    const otherSide = node === entry.after ? entry.before : entry.after;
    if (otherSide && otherSide.name !== node.name) {
      rows.push([this.editsTitle, false, wording.renaming[node.side], [otherSide.name]]);
    }
    for (const list of node.rowLists) rows.push(...this.readRows(list));

    const sections = new Map<string, Section>();
    for (const [title, folded, label, value] of rows) {
      const section = sections.get(title) ?? { title, folded, rows: [] };
      section.rows.push([label, value.map((span) => onSide(span, node.side))]);
      sections.set(title, section);
    }
    return {
      title: this.pools.words<Words>(node.words).title,
      subtitle: node.path,
      change: entry.change,
      sections: wording.sectionOrder.flatMap((title) => sections.get(title) ?? []),
      selection: selectionOf(entry),
    };
  }

  /** The nodes on show whose paths begin with `prefix`. */
  *searchable(mode: Mode, prefix: string): Generator<Searchable> {
    for (const entry of this.entries) {
      const { side, path, words } = seenIn(entry, mode);
      if ((mode === "diff" || mode === side) && path.startsWith(prefix)) {
        yield { path, words: this.pools.words<Words>(words), node: selectionOf(entry) };
      }
    }
  }

  private add(entry: Entry): void {
    this.entries.push(entry);
    if (entry.before) this.byPath.before.set(entry.before.path, entry);
    if (entry.after) this.byPath.after.set(entry.after.path, entry);
  }

  private addPairs(oldNodes: Node[], newNodes: Node[], pairs: StoredPairs): void {
    const sources = sums(pairs.sources);
    const changed = new Set(sums(pairs.changed));
    const removed = new Set(oldNodes);
    for (const [index, after] of newNodes.entries()) {
      const before = oldNodes[at(sources, index)];
      if (before) {
        removed.delete(before);
        this.add({ before, after, change: changed.has(index) ? "changed" : undefined });
      } else {
        this.add({ after, change: "added" });
      }
    }
    for (const before of removed) this.add({ before, change: "removed" });
  }

  private readRows(list: number | undefined): Row[] {
    if (list === undefined) return [];
    return this.pools.lists<number[]>(list).map((row) => this.pools.rows<Row>(row));
  }

  private readGraph(side: Side, record: number): Node[] {
    const { graphs, words } = this.pools;
    const stored = graphs<StoredGraph>(record);
    const column = (name: Column) => sums(graphs(stored.columns[name]));
    const ids = column("id");
    const wordRecords = column("words");
    const lines = column("line");
    const steps = column("steps");
    const rowLists = ROW_LISTS.map(column);
    return column("name").map((nameRecord, index) => {
      const name = words<string>(nameRecord);
      return {
        side,
        name,
        path: stored.prefix + name,
        id: at(ids, index),
        words: at(wordRecords, index),
        line: at(lines, index),
        steps: at(steps, index),
        rowLists: rowLists.map((lists) => at(lists, index)),
      };
    });
  }
}
