/** Answers from the data that graphscope/explorer/offline/ wrote into the page. */

import type * as protocol from "../protocol";
import type { Answer, Change, Kind, Line, Panel, Picture, Question, Selection } from "../protocol";
import { type Entry, Nodes, selectionOf } from "./nodes";
import { assemble, type Markup, type Sheet } from "./picture";
import { pools, sums } from "./pool";

export interface Contents extends Markup {
  opening: protocol.Opening;
  tables: protocol.Table[];
  reports: Record<number, string>;
  /** For each step that the page holds, the number of its record. */
  held: Record<number, number>;
  /** The order of the inspector's sections. */
  sections: string[];
}

interface Step {
  banners: Picture["banners"];
  /** First for all methods together. A sheet's key is its mode, a space, and its overlay if any. */
  methods: { method: string | null; about: Panel; sheets: Record<string, Sheet> }[];
  nodes: number;
}

type StoredLine = [sign: string, text: string, path: string | null, change: Change | null];

const KEPT = 8;

export class OfflineSource implements protocol.Source {
  readonly live = false;
  private readonly recent = new Map<string, unknown>();

  constructor(private readonly contents: Contents) {}

  ask<K extends Kind>(kind: K, question: Question<K>): Promise<Answer<K>> {
    return (this[kind] as (question: Question<K>) => Promise<Answer<K>>)(question);
  }

  delay(): string {
    return "Unpacking…";
  }

  async picture(question: Question<"picture">): Promise<Picture> {
    const { step, mode, view } = question;
    const [{ banners, about, sheets }, all] = await Promise.all([
      this.step(step, view.method),
      pools("tiles", "shapes", "figures", "frames"),
    ]);
    const sheet = (sheets[`${mode} ${view.overlay}`] ?? sheets[`${mode} `]) as Sheet;
    return this.kept(JSON.stringify(question), () => ({
      ...assemble(all, sheet, all.frames(sheet.frame), view, this.contents),
      banners: [...sheet.legend, ...banners],
      about,
    }));
  }

  async text({ step, mode, method }: Question<"text">): Promise<Line[]> {
    const [{ sheets }, nodes] = [await this.step(step, method), await this.nodes(step)];
    const { lines, listings } = await pools("lines", "listings");
    return sums(listings((sheets[`${mode} `] as Sheet).listing)).map((number) => {
      const [sign, text, path, change] = lines<StoredLine>(number);
      const side = mode === "before" || change === "removed" ? "before" : "after";
      const entry = nodes.find({ [side]: path ?? undefined });
      return [sign, text, change, entry ? selectionOf(entry) : null];
    });
  }

  async node({ step, node, mode }: Question<"node">): Promise<Panel> {
    const nodes = await this.nodes(step);
    return nodes.panel(located(nodes, node), mode, this.contents.sections);
  }

  async follow({ step, node, to }: Question<"follow">): Promise<Selection | null> {
    const entry = (await this.nodes(step)).find(node);
    const there = step === to.step ? entry : entry && (await this.nodes(to.step)).follow(entry);
    return there ? selectionOf(there) : null;
  }

  async search({ step, mode, method, query }: Question<"search">): Promise<protocol.Hits> {
    const own = (await this.step(step, method)).method;
    return (await this.nodes(step)).search(query, mode, own === null ? "" : `${own}/`);
  }

  async touching(question: Question<"touching">): Promise<number[]> {
    const { sections } = await this.node({ ...question, mode: "diff" });
    const rows = sections.find((section) => section.title === "History")?.rows ?? [];
    const spans = rows.flatMap(([label, value]) => (label === "origin" ? [] : value));
    const steps = spans.flatMap((span) => (typeof span === "object" ? (span.step ?? []) : []));
    return [...new Set(steps)].sort((a, b) => a - b);
  }

  async report({ finding }: Question<"report">): Promise<string> {
    return this.contents.reports[finding] ?? "";
  }

  async tables(): Promise<protocol.Table[]> {
    return this.contents.tables;
  }

  private async step(index: number, method?: string) {
    const { steps } = await pools("steps");
    const { methods, ...step } = steps<Step>(this.contents.held[index] as number);
    const own = methods.find((each) => each.method === method) ?? methods[0];
    return { ...step, ...(own as Step["methods"][0]) };
  }

  private async nodes(index: number): Promise<Nodes> {
    const [{ nodes }, all] = [
      await this.step(index),
      await pools("graphs", "words", "lists", "rows"),
    ];
    return this.kept(`nodes ${index}`, () => new Nodes(all, nodes));
  }

  /** The stage knows a picture that it already shows by its identity. */
  private kept<T>(key: string, make: () => T): T {
    const made = (this.recent.get(key) as T | undefined) ?? make();
    this.recent.delete(key);
    this.recent.set(key, made);
    const [oldest = key] = this.recent.keys();
    if (this.recent.size > KEPT) this.recent.delete(oldest);
    return made;
  }
}

function located(nodes: Nodes, node: Selection): Entry {
  const entry = nodes.find(node);
  if (!entry) throw new Error("This step has no such node.");
  return entry;
}
