/** The inspector: all about the selected node, or about the step while none is selected. */

import { button, element, fill, icon } from "../dom";
import type { Panel, Place, Section, Selection } from "../protocol";
import { OVERDUE_MS, type Session } from "../state/session";
import { rowList } from "./spans";
import { ValuesPane } from "./values";

const SIGNS = { added: "+", removed: "−", changed: "~" };
const VALUES = "Values before and after";

export function inspector(session: Session): HTMLElement {
  const pane = element("aside.x-inspector", { "aria-label": "Inspector", tabindex: 0 });
  /** The sections that the user opened or closed stay so from node to node. */
  const opened = new Map<string, boolean>();
  const valuesPane = new ValuesPane(session);

  function foldable(title: string, caption: string, body: HTMLElement, open: boolean) {
    const summary = element("summary", {}, icon("caret"), caption);
    const details = element("details", {}, summary, body);
    details.open = opened.get(title) ?? open;
    summary.addEventListener("click", () => opened.set(title, !details.open));
    return details;
  }

  function section({ title, rows, folded }: Section): HTMLElement {
    const list = rowList(session, rows);
    if (!title) return list;
    return foldable(title, folded ? `${title} (${rows.length})` : title, list, !folded);
  }

  /** The values come later than the rest, and not at all while their section is closed. */
  function valuesSection(place: Place, node: Selection): HTMLElement {
    const made = foldable(VALUES, VALUES, valuesPane.element, true);
    const isWanted = () => made.isConnected && made.open;
    // Opening it counts as a toggle, and so does making it open.
    made.addEventListener("toggle", () => void valuesPane.show(place, node, isWanted));
    valuesPane.clear();
    return made;
  }

  async function listTouching(): Promise<void> {
    const { selection: node, place, selectedPath } = session;
    if (!node || selectedPath === null) return;
    const steps = await session.awaiting(session.source.ask("touching", { ...place, node }));
    session.filterSteps({ touching: { path: selectedPath, steps: new Set(steps) } });
  }

  function actions(): HTMLElement {
    const bar = element("div.x-actions");
    if (session.source.live) {
      const title = "Show its neighbourhood alone (o)";
      const toggle = () => session.setFocus(!session.focused);
      bar.append(button("Focus", toggle, { "aria-pressed": session.focused, title }));
    }
    if (session.opening.history) bar.append(button("Steps that touch it", listTouching));
    return bar;
  }

  let shownTitle = "";
  function show(panel: Panel, place: Place): void {
    const { title, subtitle, change, sections, selection, values } = panel;
    const heading = element("h3", {}, title);
    if (change) heading.append(element(`small.x-${change}`, {}, ` ${SIGNS[change]} ${change}`));
    const parts: HTMLElement[] = [heading, element("div.x-subtitle", {}, subtitle)];
    if (selection) parts.push(actions());
    const shownSide = session.mode === "before" ? "before" : "after";
    const shown = sections.filter(({ side = shownSide }) => side === shownSide);
    // The values are the evidence for the findings, so they follow those.
    const findings = shown[0]?.title === "Findings" ? shown.splice(0, 1) : [];
    parts.push(...findings.map(section));
    if (selection && values === true) parts.push(valuesSection(place, selection));
    if (typeof values === "string") parts.push(element("p.x-remark", {}, values));
    parts.push(...shown.map(section));
    if (!selection) parts.push(element("p.x-muted", {}, "Click a node to inspect it."));
    fill(pane, ...parts);
    if (shownTitle !== title) pane.scrollTop = 0;
    shownTitle = title;
  }

  let latestRequest = 0;
  session.on("selection", async () => {
    latestRequest += 1;
    const request = latestRequest;
    const isLatest = () => request === latestRequest;
    const { selection: node, place, mode, source, scene, selectedPath } = session;
    if (!node) {
      if (scene) show(scene.picture.about, place);
      else fill(pane);
      return;
    }
    const say = (text: string) => {
      if (!isLatest()) return;
      fill(pane, element("div.x-subtitle", {}, selectedPath ?? ""), element("p", {}, text));
    };
    const timer = setTimeout(() => say(source.delay()), OVERDUE_MS);
    try {
      const panel = await source.ask("node", { ...place, node, mode }, isLatest);
      if (isLatest()) show(panel, place);
    } catch (error) {
      say((error as Error).message);
    } finally {
      clearTimeout(timer);
    }
  });
  return pane;
}
