/** Runs of text with links to steps and nodes, as the inspector, banners and tables show them. */

import { button, element } from "../dom";
import type { Span, Step } from "../protocol";
import type { Session } from "../state/session";

export function spans(session: Session, runs: Span[]): (Node | string)[] {
  return runs.map((run) => {
    if (typeof run === "string") return run;
    const { text, style, step, node } = run;
    const classes = style ? `x-${style}` : "";
    if (step === undefined && !node) return element("span", { class: classes }, text);
    const go = () => session.go(step === undefined ? session.place : { step }, node);
    return button(text, go, { class: `x-link ${classes}` });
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
