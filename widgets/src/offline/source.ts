/** Answers from the data that graphscope/explorer/offline/ wrote into the page. */

import type * as protocol from "../protocol";
import type {
  Answer,
  Change,
  Kind,
  Line,
  Mode,
  Panel,
  Picture,
  Question,
  Section,
  Selection,
} from "../protocol";
import { type LogIndex, locate } from "./locate";
import { type Entry, Nodes, selectionOf, type Wording } from "./nodes";
import { assemble, type Markup, type StoredView } from "./picture";
import { at, pools, sums, unpack } from "./pool";
import { search } from "./search";

export interface Contents extends Markup, Wording {
  opening: protocol.Opening;
  tables: protocol.Table[];
  reports: Record<number, string>;
  /** For each step that the page holds, the number of its records. */
  held: Record<number, number>;
}

interface StoredStep {
  notices: Picture["banners"];
  /** The first is for all methods together. */
  methods: StoredMethod[];
}

interface StoredTexts {
  /** In the order of the step's methods. */
  listings: Record<Mode, number>[];
  nodes: number;
}

interface StoredMethod {
  method: string | null;
  banners: Picture["banners"];
  /** It has the numbers of its sections. */
  about: Omit<Panel, "sections"> & { sections: number[] };
  /** A step that has one graph only has no mode but `after`. */
  modes: Record<Mode, StoredView>;
  /** The After graph with the figures of each topic that was measured on it. */
  overlays: Record<string, StoredView>;
}

type StoredLine = [sign: string, text: string, path: string | null, change: Change | null];

const KEPT = 8;

export class OfflineSource implements protocol.Source {
  readonly live = false;
  private readonly recent = new Map<string, unknown>();
  private logIndex?: Promise<LogIndex>;

  constructor(private readonly contents: Contents) {}

  ask<K extends Kind>(kind: K, question: Question<K>): Promise<Answer<K>> {
    return (this[kind] as (question: Question<K>) => Promise<Answer<K>>)(question);
  }

  delay(): string {
    return "Unpacking…";
  }

  async picture(question: Question<"picture">): Promise<Picture> {
    const { mode, view } = question;
    const [step, all] = await Promise.all([
      this.step(question.step),
      pools("tiles", "geometries", "paintings", "paths", "frames", "sections"),
    ]);
    const { about, banners, modes, overlays } = methodOf(step, view.method);
    let stored = modes[mode];
    if (mode === "after" && view.overlay !== undefined) stored = overlays[view.overlay] ?? stored;
    return this.kept(JSON.stringify(question), () => ({
      ...assemble(all, stored, all.frames(stored.frame), view, this.contents),
      banners: [...stored.legend, ...banners, ...step.notices],
      about: { ...about, sections: about.sections.map((number) => all.sections<Section>(number)) },
    }));
  }

  async text({ step, mode, method }: Question<"text">): Promise<Line[]> {
    const stored = await this.step(step);
    const position = stored.methods.indexOf(methodOf(stored, method));
    const listing = at((await this.texts(step)).listings, position)[mode];
    const nodes = await this.nodes(step);
    const { lines, listings } = await pools("lines", "listings");
    return sums(listings(listing)).map((number) => {
      const [sign, text, path, change] = lines<StoredLine>(number);
      const side = mode === "before" || change === "removed" ? "before" : "after";
      const entry = path === null ? undefined : nodes.find({ [side]: path });
      return [sign, text, change, entry ? selectionOf(entry) : null];
    });
  }

  async node({ step, node, mode }: Question<"node">): Promise<Panel> {
    const nodes = await this.nodes(step);
    return nodes.panel(located(nodes, node), mode, this.contents);
  }

  async values(): Promise<protocol.Values> {
    throw new Error("A page holds no values.");
  }

  async follow({ step, node, to }: Question<"follow">): Promise<Selection | null> {
    const entry = (await this.nodes(step)).find(node);
    if (!entry) return null;
    const there = step === to.step ? entry : (await this.nodes(to.step)).follow(entry);
    return there ? selectionOf(there) : null;
  }

  async search({ step, mode, method, query, all }: Question<"search">): Promise<protocol.Hits> {
    const stored = methodOf(await this.step(step), method);
    const prefix = stored.method === null ? "" : `${stored.method}/`;
    return search((await this.nodes(step)).searchable(mode, prefix), query, all);
  }

  async locate({ log }: Question<"locate">): Promise<protocol.LoggedNode[]> {
    this.logIndex ??= unpack<LogIndex>("logs");
    return locate(await this.logIndex, log);
  }

  async touching({ step, node }: Question<"touching">): Promise<number[]> {
    const nodes = await this.nodes(step);
    return nodes.touching(located(nodes, node));
  }

  async report({ finding }: Question<"report">): Promise<string> {
    return this.contents.reports[finding] ?? "";
  }

  async tables(): Promise<protocol.Table[]> {
    return this.contents.tables;
  }

  private async step(index: number): Promise<StoredStep> {
    const { steps } = await pools("steps");
    return steps(this.contents.held[index] as number);
  }

  private async texts(index: number): Promise<StoredTexts> {
    const { texts } = await pools("texts");
    return texts(this.contents.held[index] as number);
  }

  private async nodes(index: number): Promise<Nodes> {
    const step = await this.texts(index);
    const all = await pools("graphs", "words", "lists", "rows");
    return this.kept(`nodes ${index}`, () => new Nodes(all, step.nodes));
  }

  /** Keeps the last few answers, since the stage knows a picture that it shows by its identity. */
  private kept<T>(key: string, make: () => T): T {
    const answer = (this.recent.get(key) as T | undefined) ?? make();
    this.recent.delete(key);
    this.recent.set(key, answer);
    if (this.recent.size > KEPT) this.recent.delete(at([...this.recent.keys()], 0));
    return answer;
  }
}

/** A step that lacks the method shows all that it has. */
function methodOf(step: StoredStep, name: string | undefined): StoredMethod {
  return step.methods.find(({ method }) => method === name) ?? at(step.methods, 0);
}

function located(nodes: Nodes, node: Selection): Entry {
  const entry = nodes.find(node);
  if (!entry) throw new Error("This step has no such node.");
  return entry;
}
