/** Keeps the step, the mode and the node in the page's address, so that links and Back work. */

import type { Mode, Selection } from "../protocol";
import type { Session } from "../state/session";

function addressOf({ place, mode, selection, view, onOverview, sectionIndex }: Session): string {
  if (onOverview) return sectionIndex > 0 ? `#overview=${sectionIndex}` : "#overview";
  const fields = new URLSearchParams({ step: String(place.step), mode });
  if (view.method !== undefined) fields.set("method", view.method);
  if (view.overlay !== undefined) fields.set("overlay", view.overlay);
  const onShow = mode === "before" ? selection?.before : selection?.after;
  const onOtherSide = mode === "before" ? selection?.after : selection?.before;
  // A node that only the other side has may have left its name to another, so it has its own field.
  if (onShow !== undefined) fields.set("node", onShow);
  else if (onOtherSide !== undefined) fields.set("other", onOtherSide);
  return `#${fields.toString().replaceAll("%2F", "/")}`;
}

function modeIn(fields: URLSearchParams): Mode {
  const mode = fields.get("mode");
  return mode === "before" || mode === "after" ? mode : "diff";
}

function selectionIn(fields: URLSearchParams, mode: Mode): Selection | null {
  const node = fields.get("node") ?? undefined;
  const other = fields.get("other") ?? undefined;
  if (node === undefined && other === undefined) return null;
  if (mode === "before") return { before: node, after: other };
  return { after: node, before: other ?? node };
}

/** The step that an address names, if the page holds it. */
function stepIn(fields: URLSearchParams, session: Session): number | undefined {
  const text = fields.get("step");
  if (!text) return undefined;
  const step = session.opening.steps[Number(text)];
  return step && !step.absent ? Number(text) : undefined;
}

/** What the page does not know in an address is ignored. */
function open(session: Session): void {
  const { start, methods, overview, onOverview } = session.opening;
  const fields = new URLSearchParams(location.hash.slice(1));
  const step = stepIn(fields, session);
  const asksForGraph = step !== undefined || fields.has("mode") || fields.has("node");
  if (overview && !asksForGraph && (onOverview || fields.has("overview"))) {
    const section = Number(fields.get("overview"));
    if (section === session.sectionIndex) session.showOverview();
    else session.showSection(section);
    return;
  }
  const topics = Object.keys(overview?.measured ?? {});
  const overlay = topics.find((topic) => topic === fields.get("overlay"));
  const method = methods.find((name) => name === fields.get("method"));
  const mode = modeIn(fields);
  session.restore({ step: step ?? start }, mode, selectionIn(fields, mode), { method, overlay });
}

export function followAddress(session: Session): void {
  /** Until what an address asked for is on show, that address is corrected and not added to. */
  let isOpening = true;
  session.on("selection", () => {
    const address = new URL(addressOf(session), location.href);
    if (address.hash !== location.hash) {
      if (isOpening) history.replaceState(null, "", address);
      else history.pushState(null, "", address);
    }
    isOpening = false;
  });
  addEventListener("popstate", () => {
    isOpening = true;
    open(session);
  });
  open(session);
}
