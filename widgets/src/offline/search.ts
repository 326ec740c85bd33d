/** Finds and ranks nodes as graphscope/explorer/search.py does. */

import type { Hits, Selection } from "../protocol";

/** What a node is found by besides its path. */
export interface Words {
  title: string;
  isOperator: boolean;
  lines: [operator: string, description: string, ...others: string[]];
}

export interface Searchable {
  path: string;
  words: Words;
  node: Selection;
}

interface Rank {
  /** Whether the query is a whole name, tag, op or module. */
  isExact: boolean;
  /** 0 for the node of that name, else how many lines of its words it takes to hold all terms. */
  lines: number;
}

type Hit = Searchable & Rank;

const FIRST_HITS = 50;

/** Undefined if the node does not match. */
function rankOf(path: string, words: Words, terms: string[]): Rank | undefined {
  const query = terms.join(" ");
  if (`/${path}`.endsWith(`/${query}`)) return { isExact: true, lines: 0 };
  const [operator, description, ...others] = words.lines;
  const lines = [`${path.split("/").at(-1)} ${operator}`, `${path} ${description}`, ...others];
  let missing = terms;
  for (const [index, line] of lines.entries()) {
    missing = missing.filter((term) => !line.includes(term));
    if (missing.length === 0) {
      const wholeWords = ` ${words.title.toLowerCase()} ${operator} ${description} `;
      return { isExact: wholeWords.includes(` ${query} `), lines: index + 1 };
    }
  }
  return undefined;
}

function bestFirst(a: Hit, b: Hit): number {
  if (a.isExact !== b.isExact) return a.isExact ? -1 : 1;
  if (a.lines !== b.lines) return a.lines - b.lines;
  return Number(b.words.isOperator) - Number(a.words.isOperator);
}

export function search(nodes: Iterable<Searchable>, query: string, all = false): Hits {
  const terms = query.toLowerCase().match(/\S+/g) ?? [];
  const hits: Hit[] = [];
  for (const node of nodes) {
    const rank = rankOf(node.path.toLowerCase(), node.words, terms);
    if (rank) hits.push({ ...node, ...rank });
  }
  hits.sort(bestFirst);
  const listed = all ? hits : hits.slice(0, FIRST_HITS);
  return {
    total: hits.length,
    exact: hits.filter((hit) => hit.isExact).length,
    hits: listed.map(({ words, path, node }) => [words.title, path, node]),
  };
}
