/** The keys, and the list of them that `?` shows. */

import { element, iconButton } from "./dom";

/** The keys as they are listed, what they do, and an action for each `KeyboardEvent.key`. */
export type Binding = [keys: string, does: string, actions?: Record<string, () => void>];

export function keyList(bindings: Binding[], close: () => void): HTMLElement {
  const rows = bindings.flatMap(([keys, does]) => [
    element("dt", {}, element("kbd", {}, keys)),
    element("dd", {}, does),
  ]);
  return element(
    "div.x-popup.x-keys",
    { role: "dialog", "aria-label": "Keys", hidden: true },
    element("h3", {}, "Keys", iconButton("close", "Close", close)),
    element("dl", {}, ...rows),
  );
}

export function listen(root: HTMLElement, bindings: Binding[]): void {
  const actions = new Map(bindings.flatMap(([, , own]) => Object.entries(own ?? {})));
  // The browser would give the focus of a hidden pane to the notebook, and the keys with it.
  // It does so at once for the very element that is hidden, and later for one inside it.
  const keepFocus = (held: Element | null) => {
    if (held?.closest("[hidden]")) root.focus({ preventScroll: true });
  };
  root.addEventListener("focusout", ({ target, relatedTarget }) => {
    if (!relatedTarget) queueMicrotask(() => keepFocus(target as Element));
  });
  new MutationObserver(() => keepFocus((root.getRootNode() as ShadowRoot).activeElement)).observe(
    root,
    { subtree: true, attributeFilter: ["hidden"] },
  );
  root.addEventListener("keydown", (event) => {
    const { key, shiftKey } = event;
    const target = event.target as Element;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = target.matches("input[type=search], select") && key !== "Escape";
    const pressing = key === "Enter" && target.matches("button, summary, a");
    const scrolling =
      /Up|Down|Home|End/.test(key) &&
      target.closest(".x-inspector, .x-table, .x-menu, .x-overview");
    const action = actions.get(shiftKey && key.length > 1 ? `Shift+${key}` : key);
    // A notebook front end that ignores data-lm-suppress-shortcuts must not take these for its own.
    if (!(shiftKey && key === "Enter") && key !== "Tab") event.stopPropagation();
    if (!action || typing || pressing || scrolling) return;
    event.preventDefault();
    action();
  });
}
