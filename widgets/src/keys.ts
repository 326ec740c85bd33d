/** The keys, and the list of them that `?` shows. */

import { element, iconButton } from "./dom";

export interface Binding {
  /** As the list shows them. */
  keys: string;
  does: string;
  /** By `KeyboardEvent.key`, with `Shift+` before a key that is no letter. */
  actions?: Record<string, () => void>;
}

export function keyList(bindings: Binding[], close: () => void): HTMLElement {
  const rows = bindings.flatMap(({ keys, does }) => [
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
  const actions = new Map(bindings.flatMap((binding) => Object.entries(binding.actions ?? {})));
  keepFocusWithin(root);
  root.addEventListener("keydown", (event) => {
    const { key, shiftKey } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    // A notebook front end that ignores data-lm-suppress-shortcuts must not take our keys for its own.
    const isForNotebook = key === "Tab" || (shiftKey && key === "Enter");
    if (!isForNotebook) event.stopPropagation();
    const action = actions.get(shiftKey && key.length > 1 ? `Shift+${key}` : key);
    if (!action || usesKeyItself(event.target as Element, key)) return;
    event.preventDefault();
    action();
  });
}

/** Whether the key types into a field, presses a button or scrolls a pane. */
function usesKeyItself(target: Element, key: string): boolean {
  if (target.matches("input[type=search], select")) return key !== "Escape";
  if (key === "Enter") return target.matches("button, summary, a");
  const scrolls = target.closest(".x-inspector, .x-table, .x-menu, .x-overview") !== null;
  return scrolls && /Up|Down|Home|End/.test(key);
}

/**
 * The browser would give the focus of a hidden pane to the notebook, and the keys with it. It does
 * so at once for the very element that is hidden, and later for one inside it.
 */
function keepFocusWithin(root: HTMLElement): void {
  const rescue = (focused: Element | null) => {
    if (focused?.closest("[hidden]")) root.focus({ preventScroll: true });
  };
  root.addEventListener("focusout", ({ target, relatedTarget }) => {
    if (!relatedTarget) queueMicrotask(() => rescue(target as Element));
  });
  const observer = new MutationObserver(() =>
    rescue((root.getRootNode() as ShadowRoot).activeElement),
  );
  observer.observe(root, { subtree: true, attributeFilter: ["hidden"] });
}
