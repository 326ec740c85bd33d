/** Saves what is on show as a standalone SVG file, without the kernel's help. */

import { element } from "../dom";
import type { Session } from "../state/session";

const SVG = "image/svg+xml";

export function download(name: string, parts: string[], type: string): void {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

export function downloadSvg(session: Session): void {
  const { overview } = session.opening;
  if (overview && session.onOverview) {
    download("overview.svg", [overview.svg], SVG);
    return;
  }
  session.whenShown(({ picture: { frame, parts }, mode }) => {
    const name = session.title.replace(/[^\p{L}\p{N}_]+/gu, "-") || "graph";
    const side = session.plain || mode === "diff" ? "" : `-${mode}`;
    const ending = session.isOverlaid(session.place) ? `-${session.view.overlay}` : side;
    download(`${name}${ending}.svg`, [frame[0], ...parts.map(([, part]) => part), frame[1]], SVG);
  });
}
