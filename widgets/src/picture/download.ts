/** Saves the picture on show as a standalone SVG file, without the kernel's help. */

import { element } from "../dom";
import type { Session } from "../state/session";

export function downloadSvg({ scene, opening, place, plain }: Session): void {
  if (!scene) return;
  const { frame, parts } = scene.picture;
  const markup = [frame[0], ...parts.map(([, part]) => part), frame[1]];
  const href = URL.createObjectURL(new Blob(markup, { type: "image/svg+xml" }));
  const label = opening.steps[place.step]?.label.replace(/[^\p{L}\p{N}_]+/gu, "-") || "graph";
  const download = plain || scene.mode === "diff" ? `${label}.svg` : `${label}-${scene.mode}.svg`;
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
