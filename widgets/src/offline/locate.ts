/** Finds the nodes that a runtime's log is about, as graphscope/analysis/facts/runtime_log.py does. */

import type { LoggedNode } from "../protocol";
import { at } from "./pool";

export interface LogIndex {
  /** The first group with a line in the log answers. */
  forms: [word: string, pattern: string][][];
  method: string;
  keys: [key: string, nodes: number[]][];
  nodes: LoggedNode[];
}

function keysIn(index: LogIndex, log: string): Set<string> {
  for (const forms of index.forms) {
    const mentions = forms.flatMap(([word, pattern]) =>
      [...log.matchAll(new RegExp(pattern, "g"))].map((match) => ({
        start: match.index,
        key: [word, ...match.slice(1)].join(" "),
      })),
    );
    mentions.sort((a, b) => a.start - b.start);
    if (mentions.length > 0) return new Set(mentions.map(({ key }) => key));
  }
  return new Set();
}

export function locate(index: LogIndex, log: string): LoggedNode[] {
  const numbers = new Map(index.keys);
  const methods = new Set([...log.matchAll(new RegExp(index.method, "g"))].map(([, name]) => name));
  const found = [...keysIn(index, log)].flatMap((key) => {
    const nodes = (numbers.get(key) ?? []).map((number) => at(index.nodes, number));
    const named = nodes.filter(({ method }) => methods.has(method));
    return named.length > 0 ? named : nodes;
  });
  return [...new Set(found)];
}
