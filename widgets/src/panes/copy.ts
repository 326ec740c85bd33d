/** A button that puts Markdown on the clipboard. */

import { button } from "../dom";
import { download } from "../picture/download";

const OUTCOME_MS = 2000;

export function copyButton(label: string, markdown: () => Promise<string>, style?: string) {
  const copy = async () => {
    const text = await markdown();
    try {
      await navigator.clipboard.writeText(text);
      return "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      download("graphscope.md", [text], "text/markdown");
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
