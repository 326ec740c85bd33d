/** Runs of text with links to steps and nodes, as the inspector, banners and tables show them. */

import { assign, button, element, icon } from "../dom";
import type { Section, Selection, Span, Step } from "../protocol";
import type { Session } from "../state/session";
import { copyButton } from "./copy";

/** After `_`, `.` or `/`, and before a capital in camel case. */
const BETWEEN_WORDS = /(?<=[a-z0-9][_./])(?=[A-Za-z])|(?<=[a-z]{2})(?=[A-Z])/;
const LONG_LABEL = 12;

/** Lets a long name break between its words rather than anywhere. */
export function breakable(text: string): (Node | string)[] {
  if (text.length < 14 || text.length > 400) return [text];
  return text
    .split(BETWEEN_WORDS)
    .flatMap((word) => [word, element("wbr")])
    .slice(0, -1);
}

function unfolding(label: string, content: (Node | string)[]): HTMLElement[] {
  const rest = element("span.x-rest", { hidden: true }, ...content);
  const toggle = () => {
    rest.hidden = !rest.hidden;
    assign(opener, { "aria-expanded": !rest.hidden });
  };
  const opener = button(label, toggle, { class: "x-link x-unfold", "aria-expanded": false });
  opener.append(icon("caret"));
  return [opener, rest];
}

export type Visit = (step?: number, node?: Selection) => void;

export function spans(
  session: Session,
  runs: Span[],
  visit: Visit = (step, node) => session.go(step === undefined ? session.place : { step }, node),
): (Node | string)[] {
  return runs.flatMap((run) => {
    if (typeof run === "string") return breakable(run);
    const { text, style, step, node, svg, more, report } = run;
    if (svg) return chart(text, svg);
    if (report !== undefined) {
      const markdown = () => session.awaiting(session.source.ask("report", { finding: report }));
      return copyButton(text, markdown, "x-link x-unfold");
    }
    if (more) return unfolding(text, spans(session, more));
    if (step === undefined && !node) return element(`span.x-${style}`, {}, ...breakable(text));
    if (step !== undefined && session.opening.steps[step]?.absent) return breakable(text);
    return link(text, () => visit(step, node));
  });
}

/** Labels and their values. A row with no label takes the whole width. */
export function rowList(session: Session, rows: Section["rows"]): HTMLElement {
  const list = element("dl");
  for (const [label, value] of rows) {
    if (label) {
      list.append(element(label.length > LONG_LABEL ? "dt.x-long" : "dt", {}, label));
      list.append(element("dd", {}, ...spans(session, value)));
    } else {
      list.append(element("dd.x-wide", {}, ...spans(session, value)));
    }
  }
  return list;
}

function chart(label: string, svg: string): HTMLElement {
  const made = element("span.x-chart", { role: "img", "aria-label": label });
  // The markup is the painter's own, and holds numbers alone.
  made.innerHTML = svg;
  return made;
}

/** Unlike a button, this wraps with the text around it. */
function link(text: string, follow: () => void): HTMLElement {
  const made = element(
    "a.x-link",
    { role: "link", tabindex: 0, "aria-label": text },
    ...breakable(text),
  );
  made.addEventListener("click", follow);
  made.addEventListener("keydown", (event) => {
    if (event.key === "Enter") made.click();
  });
  return made;
}

export function counts(step: Step): HTMLElement {
  const made = element("span.x-counts");
  if (!step.counts) return made;
  const [added, removed, changed, edges] = step.counts;
  const add = (sign: string, count: number, word: string) => {
    if (count === 0) return;
    made.append(element(`span.x-${word}`, { title: `${count} ${word}` }, `${sign}${count}`));
  };
  add("+", added, "added");
  add("−", removed, "removed");
  add("~", changed, "changed");
  if (added + removed + changed === 0 && edges > 0) {
    made.append(element("span.x-changed", {}, "rewired"));
  }
  return made;
}
