/** Answers from the data that graphscope/explorer/page.py wrote into a standalone page. */

import type * as protocol from "../protocol";
import type { Answer, Kind, Panel, Question, Section, Selection } from "../protocol";

/** A node of one step. The numbers point into the pool that all steps share. */
type Entry = [
  before: string | null,
  after: string | null,
  id: number | null,
  change: protocol.Change | null,
  title: number,
  words: number,
  sections: number[],
];

type Pictures = Partial<Record<protocol.Mode, protocol.Picture>>;

interface Sheet {
  pictures: Pictures;
  text: Partial<Record<protocol.Mode, protocol.Line[]>>;
  nodes: Entry[];
}

export interface Contents {
  opening: protocol.Opening;
  tables: protocol.Table[];
  /** What the page leaves out. */
  omissions: string[];
}

const HITS = 50;
const BLOCKS_KEPT = 12;
const NEEDS_PYTHON = "To see it, open the trace in a notebook with gs.load.";

/** Reads one block of gzipped JSON. */
export async function unpack<T>(id: string): Promise<T | undefined> {
  const text = document.getElementById(id)?.textContent;
  if (!text) return undefined;
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function selectionOf([before, after]: Entry): Selection {
  return { before: before ?? undefined, after: after ?? undefined };
}

function find(sheet: Sheet, node: Selection): Entry | undefined {
  return (
    sheet.nodes.find((entry) => entry[1] === node.after) ??
    sheet.nodes.find((entry) => entry[0] === node.before)
  );
}

export class EmbeddedSource implements protocol.Source {
  readonly live = false;
  private readonly blocks = new Map<string, Promise<unknown>>();
  private pool?: Promise<unknown[] | undefined>;

  constructor(private readonly contents: Contents) {}

  ask<K extends Kind>(kind: K, question: Question<K>): Promise<Answer<K>> {
    return (this[kind] as (question: Question<K>) => Promise<Answer<K>>)(question);
  }

  delay(): string {
    return "Unpacking…";
  }

  async picture({ step, mode, view }: Question<"picture">): Promise<protocol.Picture> {
    const picture = (await this.sheet(step)).pictures[mode];
    if (!picture) {
      throw new Error(`To stay small, this page holds this step's diff alone. ${NEEDS_PYTHON}`);
    }
    if (view.expand !== "all" && !view.reveal?.length) return picture;
    const expanded = await this.block<Pictures>(`expanded-${step}`);
    if (expanded) return expanded[mode] ?? picture;
    const note = `This page had no room for what is folded here. ${NEEDS_PYTHON}`;
    return { ...picture, banners: [...picture.banners, ["notice", [note]]] };
  }

  async text({ step, mode }: Question<"text">): Promise<protocol.Line[]> {
    const lines = (await this.sheet(step)).text[mode];
    if (lines) return lines;
    throw new Error(`To stay small, this page leaves out this step's code. ${NEEDS_PYTHON}`);
  }

  async node({ step, node }: Question<"node">): Promise<Panel> {
    const [sheet, pool] = await Promise.all([this.sheet(step), this.shared()]);
    const entry = find(sheet, node);
    if (!entry) throw new Error(`This page does not hold that node. ${NEEDS_PYTHON}`);
    return {
      title: pool[entry[4]] as string,
      subtitle: entry[1] ?? entry[0] ?? "",
      change: entry[3] ?? undefined,
      sections: entry[6].map((index) => pool[index] as Section),
      selection: selectionOf(entry),
    };
  }

  async follow({ step, node, to }: Question<"follow">): Promise<Selection | null> {
    const [from, target] = await Promise.all([this.sheet(step), this.sheet(to.step)]);
    const entry = find(from, node);
    if (!entry || step === to.step) return entry ? selectionOf(entry) : null;
    const same = entry[2] !== null && target.nodes.find((other) => other[2] === entry[2]);
    if (same) return selectionOf(same);
    const link = (await this.links(step, node)).find((span) => span.step === to.step);
    const linked = link?.node && find(target, link.node);
    return linked ? selectionOf(linked) : null;
  }

  async search({ step, mode, query }: Question<"search">): Promise<protocol.Hits> {
    const [sheet, pool] = await Promise.all([this.sheet(step), this.shared()]);
    const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
    const found = sheet.nodes.flatMap((entry) => {
      const path = mode === "before" ? entry[0] : (entry[1] ?? (mode === "diff" ? entry[0] : null));
      if (path === null) return [];
      const [name, words] = [path.toLowerCase(), pool[entry[5]] as string];
      if (!terms.every((term) => name.includes(term) || words.includes(term))) return [];
      const exact = `/${name}`.endsWith(`/${terms.join(" ")}`);
      return [{ entry, path, rank: exact ? 0 : terms.every((t) => name.includes(t)) ? 1 : 2 }];
    });
    found.sort((a, b) => a.rank - b.rank);
    return {
      total: found.length,
      hits: found
        .slice(0, HITS)
        .map(({ entry, path }) => [pool[entry[4]] as string, path, selectionOf(entry)]),
    };
  }

  async touching({ step, node }: Question<"touching">): Promise<number[]> {
    return (await this.links(step, node)).flatMap((span) => span.step ?? []);
  }

  async tables(): Promise<protocol.Table[]> {
    return this.contents.tables;
  }

  private async links(step: number, node: Selection) {
    const { sections } = await this.node({ step, node, mode: "diff" });
    const rows = sections.find((section) => section.title === "History")?.rows ?? [];
    return rows.flatMap(([, spans]) => spans).filter((span) => typeof span === "object");
  }

  private async shared(): Promise<unknown[]> {
    this.pool ??= unpack<unknown[]>("pool");
    return (await this.pool) ?? [];
  }

  private block<T>(id: string): Promise<T | undefined> {
    const pending = this.blocks.get(id) ?? unpack(id);
    this.blocks.delete(id);
    this.blocks.set(id, pending);
    const [oldest = id] = this.blocks.keys();
    if (this.blocks.size > BLOCKS_KEPT) this.blocks.delete(oldest);
    return pending as Promise<T | undefined>;
  }

  private async sheet(step: number): Promise<Sheet> {
    const sheet = await this.block<Sheet>(`step-${step}`);
    if (sheet) return sheet;
    const why = this.contents.opening.steps[step]?.counts
      ? "To stay small, this page leaves out this step."
      : "This step changed nothing, so this page holds no picture of it.";
    throw new Error(`${why} ${NEEDS_PYTHON}`);
  }
}
