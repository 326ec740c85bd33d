/** Keeps the step, the mode and the node in the page's address, so that links and Back work. */

import type { Selection } from "../protocol";
import type { Session } from "../state/session";

function addressOf({ place, mode, selection, view, onOverview, sectionIndex }: Session): string {
  if (onOverview) return sectionIndex > 0 ? `#overview=${sectionIndex}` : "#overview";
  const side = mode === "before" ? "before" : "after";
  const node = selection?.[side];
  const fields = {
    step: String(place.step),
    mode,
    method: view.method,
    overlay: view.overlay,
    node,
    // A node that only the other side has may have left its name to another.
    other: node === undefined ? (selection?.before ?? selection?.after) : undefined,
  };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return `#${new URLSearchParams(given as string[][]).toString().replaceAll("%2F", "/")}`;
}

/** What the page does not know in an address is ignored. */
function open(session: Session): void {
  const { steps, start, methods, overview, onOverview } = session.opening;
  const fields = new URLSearchParams(location.hash.slice(1));
  const asked = Number(fields.get("step") || Number.NaN);
  const known = steps[asked] && !steps[asked].absent;
  const onGraph = known || fields.has("mode") || fields.has("node");
  if (overview && !onGraph && (onOverview || fields.has("overview"))) {
    const section = Number(fields.get("overview"));
    if (section === session.sectionIndex) session.showOverview();
    else session.showSection(section);
    return;
  }
  const step = known ? asked : start;
  const overlay = Object.keys(overview?.measured ?? {}).find((t) => t === fields.get("overlay"));
  const mode = (["before", "after"] as const).find((side) => side === fields.get("mode")) ?? "diff";
  const [own, other] = [fields.get("node") ?? undefined, fields.get("other") ?? undefined];
  const node: Selection =
    mode === "before" ? { before: own, after: other } : { after: own, before: other ?? own };
  const method = methods.find((name) => name === fields.get("method"));
  session.restore({ step }, mode, (own ?? other) === undefined ? null : node, { method, overlay });
}

export function followAddress(session: Session): void {
  /** Until what an address asked for is on show, that address is corrected and not added to. */
  let opening = true;
  session.on("selection", () => {
    const address = new URL(addressOf(session), location.href);
    if (address.hash !== location.hash) {
      history[opening ? "replaceState" : "pushState"](null, "", address);
    }
    opening = false;
  });
  addEventListener("popstate", () => {
    opening = true;
    open(session);
  });
  open(session);
}
