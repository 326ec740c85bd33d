/** Runs of text with links to steps and nodes, as the inspector, banners and tables show them. */

import { assign, button, element, icon } from "../dom";
import type { Selection, Span, Step } from "../protocol";
import type { Session } from "../state/session";
import { copyButton } from "./copy";

/** Lets a long name break between its words rather than anywhere. */
export function breakable(text: string): (Node | string)[] {
  if (text.length < 14 || text.length > 400) return [text];
  return text
    .split(/(?<=[a-z0-9][_./])(?=[A-Za-z])|(?<=[a-z]{2})(?=[A-Z])/)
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
    if (svg) {
      // The markup is the painter's own, and holds numbers alone.
      const chart = element("span.x-chart", { role: "img", "aria-label": text });
      return Object.assign(chart, { innerHTML: svg });
    }
    if (report !== undefined) {
      const markdown = () => session.awaiting(session.source.ask("report", { finding: report }));
      return copyButton(text, markdown, "x-link x-unfold");
    }
    if (more) return unfolding(text, spans(session, more));
    if (step === undefined && !node) return element(`span.x-${style}`, {}, ...breakable(text));
    if (step !== undefined && session.opening.steps[step]?.absent) return breakable(text);
    // Unlike a button, this wraps with the text around it.
    const link = element(
      "a.x-link",
      { role: "link", tabindex: 0, "aria-label": text },
      ...breakable(text),
    );
    link.addEventListener("click", () => visit(step, node));
    link.addEventListener("keydown", (event) => event.key === "Enter" && link.click());
    return link;
  });
}

export function counts({ counts }: Step): HTMLElement {
  const [added = 0, removed = 0, changed = 0, edges = 0] = counts ?? [];
  const count = (sign: string, number: number, word: string) =>
    number > 0 && element(`span.x-${word}`, { title: `${number} ${word}` }, `${sign}${number}`);
  return element(
    "span.x-counts",
    {},
    count("+", added, "added"),
    count("−", removed, "removed"),
    count("~", changed, "changed"),
    !(added || removed || changed) && edges > 0 && element("span.x-changed", {}, "rewired"),
  );
}
