/** The View menu: how the graph is folded and coloured. */

import { assign, button, element, icon } from "../dom";
import type { View } from "../protocol";
import type { Session } from "../state/session";

const SWITCHES = {
  inline_constants: "Weights inside their reader",
  stubs: "Stubs for values with many readers",
  badges: "Quantize pairs as badges",
  repeats_once: "A repeated rewrite once",
} as const;

export function viewMenu(session: Session): HTMLElement {
  const popup = element("div.x-popup.x-menu", { hidden: true, tabindex: -1 });
  const opener = button("View", () => show(Boolean(popup.hidden)), { "aria-expanded": false });
  opener.append(icon("caret"));

  function show(shown: boolean): void {
    popup.hidden = !shown;
    assign(opener, { "aria-expanded": shown });
  }

  function checkbox(label: string, read: () => boolean, write: (on: boolean) => void) {
    const box = element("input", { type: "checkbox" });
    box.addEventListener("change", () => write(box.checked));
    session.on("place", () => {
      box.checked = read();
    });
    return element("label", {}, box, label);
  }

  /** A button for each of the values that an option of the view can have, by their labels. */
  function choice<K extends "expand" | "colour" | "overlay">(
    title: string,
    key: K,
    values: Record<string, View[K]>,
    choose = (value: View[K]) => session.setView({ [key]: value }),
  ) {
    const buttons = Object.entries(values).map(([label, value]) => {
      const made = button(label, () => {
        choose(value);
        opener.focus();
        show(false);
      });
      session.on("place", () => assign(made, { "aria-pressed": session.view[key] === value }));
      return made;
    });
    return element(
      "div",
      { role: "group", "aria-label": title },
      element("h4", {}, title),
      element("div.x-segments", {}, ...buttons),
    );
  }

  function simplifications(): HTMLElement {
    const keys = Object.keys(SWITCHES) as (keyof typeof SWITCHES)[];
    const boxes = keys.map((key) =>
      checkbox(
        SWITCHES[key],
        () => session.view[key] !== false,
        (on) => session.setView({ [key]: on ? undefined : false }),
      ),
    );
    return element("div", {}, element("h4", {}, "Simplify"), ...boxes);
  }

  popup.append(
    checkbox(
      "Show as FX code",
      () => session.asText,
      (on) => session.setText(on),
    ),
    choice("Groups", "expand", { Auto: undefined, "Expand all": "all", "Collapse all": "none" }),
  );
  const topics = Object.keys(session.opening.overview?.measured ?? {});
  if (topics.length > 0) {
    const overlays: Record<string, string | undefined> = { None: undefined };
    for (const topic of topics) overlays[topic.charAt(0).toUpperCase() + topic.slice(1)] = topic;
    popup.append(choice("Overlay", "overlay", overlays, (topic) => session.showOverlay(topic)));
  }
  if (session.source.live) {
    popup.append(
      choice("Colour by", "colour", {
        Category: undefined,
        Partition: "partition",
        Dtype: "dtype",
      }),
      simplifications(),
    );
  }

  const menu = element("div.x-anchor", {}, opener, popup);
  menu.addEventListener("focusout", (event) => {
    if (!menu.contains(event.relatedTarget as Node | null)) show(false);
  });
  return menu;
}
