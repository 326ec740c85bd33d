/** Puts a title and a legend around a picture, as graphscope/drawing/svg/export.py does. */

import type { Picture } from "../protocol";
import type { Size } from "../rects";

/** An entry of the legend, with its left end at the origin. */
interface Entry {
  markup: string;
  width: number;
}

/** What every exported file is made of. */
export interface FrameMarkup {
  /** It has `$name` or `${name}` for each thing to fill in. */
  head: string;
  tail: string;
  legend: (Entry & { meaning: string })[];
}

/** A Caption of export.py. */
export interface StoredFrame {
  title: string;
  heading: string;
  note: string;
  width: number;
  /** An overlay's entries, which take the place of the hues. */
  heats?: Entry[];
}

const MARGIN = 16;
const FIRST_LINE = 45;
const LINE = 20;
const GAP = 10;
const LONGEST_LEGEND = 16;
const CHANGES = ["added", "removed", "changed"];

function moved(markup: string, x: number, y: number): string {
  return `<g transform="translate(${x} ${y})">${markup}</g>`;
}

/** The markup of the entries, and the y of the line after them. */
function inLines(entries: Entry[], room: number): { legend: string; top: number } {
  let legend = "";
  let x = MARGIN;
  let y = FIRST_LINE;
  for (const entry of entries) {
    if (x + entry.width > room - MARGIN) {
      x = MARGIN;
      y += LINE;
    }
    legend += moved(entry.markup, x, y);
    x += entry.width + GAP;
  }
  return { legend, top: legend ? y + LINE : y };
}

/** `meanings` are those of the changes and the hues that the picture has. */
export function frameAround(
  size: Size,
  meanings: Set<string | null>,
  { title, heading, note, heats, width: leastWidth }: StoredFrame,
  markup: FrameMarkup,
): Picture["frame"] {
  const shown = markup.legend.filter(({ meaning }) => meanings.has(meaning));
  const changes = shown.filter(({ meaning }) => CHANGES.includes(meaning));
  const entries = heats ? [...changes, ...heats] : shown;
  const width = Math.max(size.width, leastWidth);
  let { legend, top } = inLines(entries.slice(0, LONGEST_LEGEND), width);
  if (note) {
    legend += moved(note, MARGIN, top);
    top += LINE;
  }
  const fields: Record<string, string | number> = {
    title,
    heading,
    legend,
    width,
    height: top + size.height,
    rule: top - 4,
    left: Math.floor((width - size.width) / 2),
    top,
  };
  // One pass, so that a `$` in a user's text is never read as a field.
  const head = markup.head.replace(/\$\{?(\w+)\}?/g, (_, name) => String(fields[name]));
  return [head, markup.tail];
}
