/** Saves the picture on show as a standalone SVG file, without the kernel's help. */

import { element } from "../dom";
import type { Session } from "../state/session";

export function downloadSvg(session: Session): void {
  session.whenShown(({ picture: { frame, parts }, mode }) => {
    const markup = [frame[0], ...parts.map(([, part]) => part), frame[1]];
    const href = URL.createObjectURL(new Blob(markup, { type: "image/svg+xml" }));
    const name = session.title.replace(/[^\p{L}\p{N}_]+/gu, "-") || "graph";
    const download = session.plain || mode === "diff" ? `${name}.svg` : `${name}-${mode}.svg`;
    element("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  });
}
