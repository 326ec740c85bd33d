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
    if (session.focused && session.selection !== null) {
      const leave = button("Show the whole graph", () => session.setFocus(false), {
        class: "x-link",
      });
      lines.push(element("div.x-banner", { "data-style": "notice" }, "In focus. ", leave));
    }
    fill(made, ...lines);
  });
  return made;
}

export function waitingNotice(session: Session): HTMLElement {
  const made = element("div.x-waiting", { role: "status" });
  session.on("waiting", () => fill(made, session.overdue > 0 ? session.source.delay() : undefined));
  return made;
}

export function failureNotice(session: Session): HTMLElement {
  const made = element("div.x-failure", { role: "alert" });
  session.on("scene", () => {
    if (!session.failure) {
      fill(made);
      return;
    }
    fill(made, element("p", {}, session.failure));
    if (session.source.live && session.place.first === undefined) {
      made.append(button("Try again", () => session.go(session.place)));
    }
  });
  return made;
}
