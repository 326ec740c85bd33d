/** The inspector: all about the selected node, or about the step while none is selected. */

import { button, element, fill, icon } from "../dom";
import type { Panel, Section } from "../protocol";
import { OVERDUE_MS, type Session } from "../state/session";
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
    const summary = element(
      "summary",
      {},
      icon("caret"),
      folded ? `${title} (${rows.length})` : title,
    );
    const details = element("details", {}, summary, list);
    details.open = opened.get(title) ?? !folded;
    summary.addEventListener("click", () => opened.set(title, !details.open));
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

  function actions(history: boolean): HTMLElement {
    const focus = () => session.setFocus(!session.focused);
    return element(
      "div.x-actions",
      {},
      session.source.live &&
        button("Focus", focus, {
          "aria-pressed": session.focused,
          title: "Show its neighbourhood alone (o)",
        }),
      history && button("Steps that touch it", () => void listTouching()),
    );
  }

  let heading = "";
  function show({ title, subtitle, change, sections, selection }: Panel): void {
    fill(
      pane,
      element(
        "h3",
        {},
        title,
        change && element(`small.x-${change}`, {}, ` ${SIGNS[change]} ${change}`),
      ),
      element("div.x-subtitle", {}, subtitle),
      selection && actions(sections.some((part) => part.title === "History")),
      ...sections.map(section),
      !selection && element("p.x-muted", {}, "Click a node to inspect it."),
    );
    if (heading !== title) pane.scrollTop = 0;
    heading = title;
  }

  let turns = 0;
  session.on("selection", () => {
    const turn = ++turns;
    const { selection: node, place, source, scene, selectedPath } = session;
    if (!node) return scene ? show(scene.picture.about) : fill(pane);
    const current = () => turn === turns;
    const say = (text: string) =>
      current() && fill(pane, element("div.x-subtitle", {}, selectedPath), element("p", {}, text));
    const timer = setTimeout(() => say(source.delay()), OVERDUE_MS);
    source
      .ask("node", { ...place, node, mode: session.mode }, current)
      .then((panel) => current() && show(panel))
      .catch((error: Error) => say(error.message))
      .finally(() => clearTimeout(timer));
  });
  return pane;
}
