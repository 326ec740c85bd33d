/** The inspector: all about the selected node, or about the step while none is selected. */

import { button, element, fill, icon } from "../dom";
import type { Section } from "../protocol";
import type { Session } from "../state/session";
import { spans } from "./spans";

const SIGNS = { added: "+", removed: "−", changed: "~" };

export function inspector(session: Session): HTMLElement {
  const pane = element("aside.x-inspector", { "aria-label": "Inspector", tabindex: 0 });
  /** The sections that the user opened or closed stay so from node to node. */
  const opened = new Map<string, boolean>();

  function section({ title, rows, folded }: Section): HTMLElement {
    const list = element(
      "dl",
      {},
      ...rows.flatMap(([label, value]) => [
        label && element(label.length > 12 ? "dt.x-long" : "dt", {}, label),
        element(label ? "dd" : "dd.x-wide", {}, ...spans(session, value)),
      ]),
    );
    if (!title) return list;
    const heading = element(
      "summary",
      {},
      icon("caret"),
      folded ? `${title} (${rows.length})` : title,
    );
    const details = element("details", {}, heading, list);
    details.open = opened.get(title) ?? !folded;
    heading.addEventListener("click", () => opened.set(title, !details.open));
    return details;
  }

  async function listTouching(): Promise<void> {
    const { selection: node, place, selectedPath } = session;
    if (!node) return;
    const steps = new Set(
      await session.awaiting(session.source.ask("touching", { ...place, node })),
    );
    session.relist((list) => Object.assign(list, { touching: { path: selectedPath, steps } }));
  }

  function actions(): HTMLElement {
    const focus = () => session.setFocus(!session.focused);
    return element(
      "div.x-actions",
      {},
      session.source.live &&
        button("Focus", focus, {
          "aria-pressed": session.focused,
          title: "Show its neighbourhood alone (o)",
        }),
      session.opening.history && button("Steps that touch it", () => void listTouching()),
    );
  }

  let subject = "";
  session.on("panel", () => {
    const { panel } = session;
    if (!panel) return fill(pane);
    const { title, subtitle, change, sections, selection } = panel;
    fill(
      pane,
      element(
        "h3",
        {},
        title,
        change && element(`small.x-${change}`, {}, ` ${SIGNS[change]} ${change}`),
      ),
      element("div.x-subtitle", {}, subtitle),
      selection && actions(),
      ...sections.map(section),
    );
    if (subject !== title) pane.scrollTop = 0;
    subject = title;
  });
  return pane;
}
