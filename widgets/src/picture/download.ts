/** Saves what is on show as a standalone SVG file, without the kernel's help. */

import { element } from "../dom";
import type { Mode } from "../protocol";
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
  session.whenShown(({ picture, mode }) => {
    const [head, tail] = picture.frame;
    const parts = picture.parts.map(([, markup]) => markup);
    download(fileName(session, mode), [head, ...parts, tail], SVG);
  });
}

function fileName(session: Session, mode: Mode): string {
  const name = session.title === "" ? "graph" : session.title.replace(/[^\p{L}\p{N}_]+/gu, "-");
  if (session.isOverlaid(session.place)) return `${name}-${session.view.overlay}.svg`;
  return session.plain || mode === "diff" ? `${name}.svg` : `${name}-${mode}.svg`;
}
