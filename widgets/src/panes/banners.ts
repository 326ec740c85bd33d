/** What is said above the picture (an error, checks, gaps), over it (waiting) or in its place. */

import { button, element, fill } from "../dom";
import type { Session } from "../state/session";
import { spans } from "./spans";

export function banners(session: Session): HTMLElement {
  const made = element("div.x-banners", { tabindex: -1 });
  session.on("scene", () => {
    const lines = (session.scene?.picture.banners ?? []).map(([style, text]) =>
      element("div.x-banner", { "data-style": style }, ...spans(session, text)),
    );
    const { overlay } = session.view;
    const hide = button("Hide", () => session.showOverlay(undefined), { class: "x-link" });
    if (session.isOverlaid(session.place)) lines[0]?.append(hide);
    const card = session.section?.cards.find(({ topic }) => topic === overlay);
    if (card && !card.headline) {
      lines.unshift(element("div.x-banner", { "data-style": "notice" }, card.caption, " ", hide));
    }
    const leave = button("Show the whole graph", () => session.setFocus(false), {
      class: "x-link",
    });
    const focus = session.focused && session.selection !== null;
    fill(
      made,
      ...lines,
      focus && element("div.x-banner", { "data-style": "notice" }, "In focus. ", leave),
    );
  });
  return made;
}

export function waitingNotice(session: Session): HTMLElement {
  const made = element("div.x-waiting", { role: "status" });
  session.on("waiting", () => fill(made, session.overdue > 0 && session.source.delay()));
  return made;
}

export function failureNotice(session: Session): HTMLElement {
  const made = element("div.x-failure", { role: "alert" });
  session.on("scene", () => {
    const again = session.source.live && session.place.first === undefined;
    const retry = again && button("Try again", () => session.go(session.place));
    if (session.failure) fill(made, element("p", {}, session.failure), retry);
    else fill(made);
  });
  return made;
}
