/** A button that puts a text on the clipboard. */

import { button } from "../dom";
import { download } from "../picture/download";

const OUTCOME_MS = 2000;

export function copyButton(
  label: string,
  getText: () => Promise<string>,
  style?: string,
  fileName = "graphscope.md",
) {
  const copy = async () => {
    const text = await getText();
    try {
      await navigator.clipboard.writeText(text);
      return "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      download(fileName, [text], "text/plain");
      return "Saved as a file";
    }
  };
  const act = async () => {
    made.textContent = await copy().catch((error: Error) => error.message);
    setTimeout(() => {
      made.textContent = label;
    }, OUTCOME_MS);
  };
  const made = button(label, act, { class: style });
  return made;
}
