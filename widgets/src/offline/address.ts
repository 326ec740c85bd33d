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

/** The step to open for an address, and what to say if that is not the one which it names. */
function stepIn(fields: URLSearchParams, session: Session): { step?: number; lack?: string } {
  const { steps } = session.opening;
  const text = fields.get("step");
  if (text === null) return {};
  const named = /^\d+$/.test(text) ? steps[Number(text)] : undefined;
  if (!named) return { lack: `This trace has no step “${text}”.` };
  let step = Number(text);
  if (!named.absent) return { step };
  // A page holds every outermost step.
  while (steps[step]?.absent) step = steps[step]?.parent as number;
  const reason = `Step ${text}, ${named.label}, changed nothing, so this page leaves it out.`;
  return { step, lack: `${reason} This is ${steps[step]?.label}, the step around it.` };
}

/** What came of opening an address. */
interface Opened {
  /** A sentence for each thing in it that the page does not have. */
  lacks: string[];
  /** The node that it names, which is only looked for once the picture is there. */
  node?: string;
}

function openOverview(session: Session, fields: URLSearchParams): string[] {
  const text = fields.get("overview") ?? "";
  const section = Number(text);
  if (section === session.sectionIndex) session.showOverview();
  else session.showSection(section);
  const isKnown = section === 0 || session.opening.overview?.sections[section] !== undefined;
  return isKnown ? [] : [`The overview has no section “${text}”.`];
}

function open(session: Session, fields: URLSearchParams): Opened {
  const { start, node, methods, overview, onOverview } = session.opening;
  const { step, lack } = stepIn(fields, session);
  const lacks = lack === undefined ? [] : [lack];
  const asksForGraph = step !== undefined || fields.has("mode") || fields.has("node");
  if (overview && !asksForGraph && (onOverview || fields.has("overview"))) {
    return { lacks: [...lacks, ...openOverview(session, fields)] };
  }
  function known(field: string, names: string[]): string | undefined {
    const name = fields.get(field) ?? undefined;
    if (name === undefined || names.includes(name)) return name;
    lacks.push(`This trace has no ${field} “${name}”.`);
    return undefined;
  }
  const method = known("method", methods);
  const overlay = known("overlay", Object.keys(overview?.measured ?? {}));
  const mode = modeIn(fields);
  const suggested = node === null || asksForGraph ? null : { after: node };
  const selection = selectionIn(fields, mode) ?? suggested;
  session.restore({ step: step ?? start }, mode, selection, { method, overlay });
  return { lacks, node: fields.get("node") ?? fields.get("other") ?? undefined };
}

/** `tell` is given what an address asked for in vain, and nothing once the user moves on. */
export function followAddress(session: Session, tell: (lacks: string[]) => void): void {
  /** Until what an address asked for is on show, that address is corrected and not added to. */
  let isOpening = true;
  let opened: Opened = { lacks: [] };
  session.on("selection", () => {
    const address = new URL(addressOf(session), location.href);
    if (address.hash !== location.hash) {
      if (isOpening) {
        history.replaceState(null, "", address);
      } else {
        history.pushState(null, "", address);
        tell([]);
      }
    }
    // A large step may be shown a moment before its node is found.
    if (opened.node !== undefined && (isOpening || session.selection)) {
      const lack = `${session.stepTitle} has no node “${opened.node}”.`;
      tell(session.selection ? opened.lacks : [...opened.lacks, lack]);
      if (session.selection) opened = { lacks: [] };
    }
    isOpening = false;
  });
  function openAddress(): void {
    isOpening = true;
    opened = { lacks: [] };
    opened = open(session, new URLSearchParams(location.hash.slice(1)));
    tell(opened.lacks);
  }
  addEventListener("popstate", openAddress);
  openAddress();
}
