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
  const updates: (() => void)[] = [];

  function check(label: string, read: () => boolean, write: (on: boolean) => void) {
    const box = element("input", { type: "checkbox" });
    box.addEventListener("change", () => write(box.checked));
    updates.push(() => Object.assign(box, { checked: read() }));
    return element("label", {}, box, label);
  }

  function choice<K extends "expand" | "colour" | "overlay">(
    title: string,
    key: K,
    options: [string, View[K]][],
    choose = (value: View[K]) => session.setView({ [key]: value }),
  ) {
    const buttons = options.map(([label, value]) => {
      const made = button(label, () => {
        choose(value);
        opener.focus();
        show(false);
      });
      updates.push(() => assign(made, { "aria-pressed": session.view[key] === value }));
      return made;
    });
    return element(
      "div",
      { role: "group", "aria-label": title },
      element("h4", {}, title),
      element("div.x-segments", {}, ...buttons),
    );
  }

  const { live } = session.source;
  const switches = (Object.keys(SWITCHES) as (keyof typeof SWITCHES)[]).map((key) =>
    check(
      SWITCHES[key],
      () => session.view[key] !== false,
      (on) => session.setView({ [key]: on ? undefined : false }),
    ),
  );
  const folds: [string, View["expand"]][] = [
    ["Auto", undefined],
    ["Expand all", "all"],
    ["Collapse all", "none"],
  ];
  const topics = Object.keys(session.opening.overview?.measured ?? {}).map(
    (topic): [string, string] => [topic.charAt(0).toUpperCase() + topic.slice(1), topic],
  );
  const popup = element(
    "div.x-popup.x-menu",
    { hidden: true, tabindex: -1 },
    check(
      "Show as FX code",
      () => session.asText,
      (on) => session.setText(on),
    ),
    choice("Groups", "expand", folds),
    topics.length > 0 &&
      choice("Overlay", "overlay", [["None", undefined], ...topics], (topic) =>
        session.showOverlay(topic),
      ),
    live &&
      choice("Colour by", "colour", [
        ["Category", undefined],
        ["Partition", "partition"],
        ["Dtype", "dtype"],
      ]),
    live && element("div", {}, element("h4", {}, "Simplify"), ...switches),
  );
  const show = (shown: boolean) => {
    popup.hidden = !shown;
    assign(opener, { "aria-expanded": shown });
  };
  const opener = button("View", () => show(Boolean(popup.hidden)), { "aria-expanded": false });
  opener.append(icon("caret"));
  const menu = element("div.x-anchor", {}, opener, popup);
  menu.addEventListener("focusout", (event) => {
    if (!menu.contains(event.relatedTarget as Node | null)) show(false);
  });
  session.on("place", () => {
    for (const update of updates) update();
  });
  return menu;
}
