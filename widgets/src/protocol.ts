/** What Python and the browser say to each other; graphscope/explorer/ is the other side. */

export type Side = "before" | "after";
export type Mode = Side | "diff";
export type Severity = "error" | "warning" | "note";
export type Change = "added" | "removed" | "changed";
export type Rect = [x: number, y: number, width: number, height: number];

/** A step, or the range of steps from `first` to it. */
export interface Place {
  step: number;
  first?: number;
}

/** One node, by its path on each side of a step; a side that lacks it is left out. */
export interface Selection {
  before?: string;
  after?: string;
}

/** A selection, and where it held. */
export type Anchor = Place & { node: Selection };

/**
 * A run of text. It is a link if it has a step or a node, it is the name of the chart in `svg`, it
 * unfolds to show `more`, and it copies the bug report of the finding numbered `report`.
 */
export type Span =
  | string
  | {
      text: string;
      style?: string;
      step?: number;
      node?: Selection;
      svg?: string;
      more?: Span[];
      report?: number;
    };

export interface Section {
  title: string;
  rows: [label: string, value: Span[]][];
  folded?: boolean;
  /** It is of that graph, and shows only with it. The Diff goes with After. */
  side?: Side;
}

export interface Panel {
  title: string;
  subtitle: string;
  change?: Change;
  sections: Section[];
  selection?: Selection;
  /** True if the node's values can be asked for; else, where that helps, how to get them. */
  values?: boolean | string;
}

/** One of a node's results, before and after a kept step. */
export interface ComparedTensors {
  /** Null for a node's only result. */
  title: string | null;
  verdict: Span | null;
  /** Those that have this result. The table has a column for each. */
  sides: Side[];
  histogram: { chart: Span; ends: [low: string, high: string] } | null;
  table: [label: string, cells: string[]][];
  rows: Section["rows"];
  notes: string[];
}

export interface Values {
  /** Which nodes are compared, and why a side has no value. */
  lead: Span[][];
  results: ComparedTensors[];
  notes: string[];
}

export interface Table {
  title: string;
  columns: string[];
  rows: Span[][][];
  /** The model of each row; null where it has no name. */
  models?: (string | null)[];
  /** The method of each row; null for a row about all of them. */
  methods?: (string | null)[];
  /** What stands in place of no rows. */
  empty?: string;
  /** Why rows may be missing. Their number is then no count. */
  unknown?: string;
}

/** The options of drawing.view.View that differ from its defaults. */
export interface View {
  expand?: "all" | "none";
  opened?: string[];
  closed?: string[];
  reveal?: string[];
  focus?: string;
  method?: string;
  inline_constants?: false;
  stubs?: false;
  badges?: false;
  repeats_once?: false;
  colour?: "partition" | "dtype";
  /** The topic of a card, whose figures are drawn on the step where they were measured. */
  overlay?: string;
}

export interface Picture {
  width: number;
  height: number;
  parts: [Rect, string][];
  nodes: [string, Rect][];
  removed: [string, Rect][];
  groups: [string, Rect][];
  changes: Rect[];
  outline: [Rect, string][];
  /** Where the nodes with a finding are, the gravest first. */
  marked: Rect[];
  /** What goes around the parts to make a standalone file. */
  frame: [head: string, tail: string];
  banners: [style: string, text: Span[]][];
  /** The inspector's contents while no node is selected. */
  about: Panel;
}

export type Line = [sign: string, text: string, change: Change | null, node: Selection | null];

export interface Hits {
  total: number;
  /** How many of the matches have the query as their name, tag, op or module. They come first. */
  exact: number;
  hits: [title: string, detail: string, node: Selection][];
}

/** A node of a finished program that a log of the runtime is about. */
export interface LoggedNode {
  title: string;
  /** In the step's After graph. */
  path: string;
  step: number;
  method: string;
  /** The step's name, with its model if there are several. */
  label: string;
}

export interface Step {
  label: string;
  /** Said after the label: a delegate's modules, the number of tags. */
  note?: string;
  /** What else it goes by, such as its name in Python. */
  name?: string;
  parent?: number;
  method?: string;
  /** For a step over several methods, its counts and its mark in each. */
  methods?: Record<string, Pick<Step, "counts" | "mark">>;
  seconds?: number;
  counts?: [added: number, removed: number, changed: number, edges: number];
  /** The gravest finding; a step that raised is an error. */
  mark?: Severity;
  gap?: true;
  /** `keep=` holds its input, so the inspector has its values. */
  kept?: true;
  /** `gs.skip` left it out. */
  skipped?: true;
  /** An offline page does not hold it, so nothing leads there. */
  absent?: true;
  /** It has one graph only, so there is no Before and After to choose from. */
  plain?: true;
  remarked?: true;
  /** In place of the names that the sides have in the other steps. */
  sides?: [string, string];
}

export interface Card {
  topic: string;
  title: string;
  /** In a comparison, the name of its side. */
  side: string;
  /** Empty if nothing was measured; the caption then says what to do. */
  headline: string;
  caption: string;
  /** The painter's markup, in which `data-link` is a position in `links`. */
  chart: { name: string; height: number; svg: string; links: Span[] } | null;
  rows: [cells: Span[], share: number | null, hot: boolean][];
  /** How many rows are in view until the user asks for the rest. */
  shown: number;
  note: string;
  /** What `gs.improve` could try against its trouble. */
  hint: string;
}

/** The cards of one method of one model. The overview shows one at a time. */
export interface OverviewSection {
  name: string;
  model: string | null;
  /** Null unless its model has several. */
  method: string | null;
  /** The outermost steps that led to it. */
  steps: number[];
  stages: [name: Span, outcome: string][];
  /** In a comparison, a row for each topic: A, B and the change. */
  changes: Figures | null;
  cards: Card[];
  /** For each topic that has an overlay, the step that it is on and the node that its card blames. */
  worst: Record<string, { step: number; path: string | null }>;
}

export interface Alert {
  severity: Severity;
  sentence: Span;
  detail: string;
  where: Span;
  /** The alerts that it counts. */
  rest: Alert[];
}

export interface Figures {
  columns: string[];
  rows: string[][];
}

/** What the overview of a Fix begins with. */
export interface FixHead {
  sentence: string;
  detail: string;
  changes: Figures;
  /** For each row of `changes`. */
  outcomes: ("better" | "worse" | null)[];
  note: string;
  /** The pairs of steps that show the changed nodes. */
  links: [label: string, step: Span][];
  code: string;
  search: Card | null;
}

export interface Overview {
  title: string;
  facts: string;
  fix: FixHead | null;
  alerts: Alert[];
  /** In a comparison, the first changed lines of the step where the graphs first differ. */
  firstDiff: { title: Span; lines: string[] } | null;
  /** A row for each section, which begins with its name. Null if there is only one. */
  figures: Figures | null;
  sections: OverviewSection[];
  /** Where the whole recording's own time goes. Null if it has no pass, and in a comparison. */
  passes: Card | null;
  /** For each topic that has an overlay, the steps on which it was measured. */
  measured: Record<string, number[]>;
  markdown: string;
  svg: string;
}

interface Questions {
  picture: [Place & { mode: Mode; view: View }, Picture];
  text: [Place & { mode: Mode; method?: string }, Line[]];
  /** With the mode "before", the node as the Before graph has it. */
  node: [Place & { node: Selection; mode: Mode }, Panel];
  /** It runs both graphs of a kept step, and so may take a while. */
  values: [Place & { node: Selection }, Values];
  follow: [Place & { node: Selection; to: Place }, Selection | null];
  /** The first 50 hits, unless `all` is set. */
  search: [Place & { mode: Mode; method?: string; query: string; all?: boolean }, Hits];
  locate: [{ log: string }, LoggedNode[]];
  touching: [Place & { node: Selection }, number[]];
  report: [{ finding: number }, string];
  tables: [Record<string, never>, Table[]];
}

export type Kind = keyof Questions;
export type Question<K extends Kind> = Questions[K][0];
export type Answer<K extends Kind> = Questions[K][1];

/** All that is needed to show an explorer without asking anything. */
export interface Opening {
  steps: Step[];
  /** Delegates that are alike, and the row of the tree that they share. */
  alike: (Step & { members: number[] })[];
  start: number;
  /** The path of the node to select at first. */
  node: string | null;
  overview: Overview | null;
  onOverview: boolean;
  /** Said in place of everything, if there are no steps. */
  empty: string | null;
  tree: boolean;
  /** Whether the steps are those of one lowering, so that ranges and histories make sense. */
  history: boolean;
  sides: [string, string];
  methods: string[];
  findings: Table | null;
  styles: { light: string; dark: string };
}

/** Where answers come from: the kernel, or the page itself. */
export interface Source {
  /** False for a page, which has no ranges, no focus, no other colours and no raw graph. */
  readonly live: boolean;
  /** A question that has to queue is dropped, with a rejection, once it is no longer `wanted`. */
  ask<K extends Kind>(kind: K, question: Question<K>, wanted?: () => boolean): Promise<Answer<K>>;
  /** What to tell the user while an answer is overdue. */
  delay(): string;
}
