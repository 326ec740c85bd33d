/** Puts the panes together into one explorer, inside a shadow root. */

import { bindingsFor } from "./bindings";
import { assign, element, iconButton } from "./dom";
import { keyList, listen } from "./keys";
import { banners, failureNotice, waitingNotice } from "./panes/banners";
import { inspector } from "./panes/inspector";
import { Listing } from "./panes/listing";
import { overviewPane } from "./panes/overview";
import { Search } from "./panes/search";
import { Sides } from "./panes/sides";
import { splitter } from "./panes/splitter";
import { Tables } from "./panes/tables";
import { toolbar } from "./panes/toolbar";
import { Tree } from "./panes/tree";
import { Stage, ZOOM_STEP } from "./picture/stage";
import type { Session } from "./state/session";
import { watchTheme } from "./theme";

declare const STYLES: string;

export function mount(host: HTMLElement, session: Session, signal: AbortSignal): HTMLElement {
  const { opening, source } = session;
  const root = element("div.graphscope", {
    tabindex: -1,
    role: "application",
    "aria-label": "graphscope explorer",
  });
  const fullScreen = () => root.matches(":fullscreen");
  const stage = new Stage(session, () => !source.live || fullScreen(), signal);
  const listing = new Listing(session);
  const search = new Search(session);
  const tree = opening.tree ? new Tree(session) : undefined;
  const tables = opening.tree ? new Tables(session) : undefined;
  const details = inspector(session);

  const sides = new Sides(root, session, tree, details, signal);
  const { toggleTree, toggleInspector } = sides;

  function toggleFullScreen(): void {
    if (fullScreen()) void document.exitFullscreen();
    else void root.requestFullscreen();
  }
  function toggleKeys(): void {
    keys.hidden = !keys.hidden;
    root.focus({ preventScroll: true });
  }
  /** Escape leaves one thing at a time, and in the end the explorer. */
  function back(): void {
    const active = host.shadowRoot?.activeElement;
    const isInField = Boolean(active?.closest(".x-search, .x-anchor, .x-steps input"));
    if (!keys.hidden) {
      keys.hidden = true;
    } else if (!isInField) {
      if (!session.focused && !session.selection) {
        host.closest<HTMLElement>(".jp-Cell")?.focus();
        return;
      }
      if (session.focused) session.setFocus(false);
      else session.select(null);
    }
    root.focus({ preventScroll: true });
  }

  const bindings = bindingsFor({
    session,
    stage,
    listing,
    search,
    sides,
    toggleFullScreen,
    toggleKeys,
    back,
  });
  const keys = keyList(bindings, toggleKeys);
  listen(root, bindings);

  const controls = element(
    "div.x-controls",
    {},
    tree ? iconButton("left", "Show or hide the step tree", toggleTree) : undefined,
    iconButton("right", "Show or hide the side panel", toggleInspector),
    iconButton("plus", "Zoom in", () => stage.zoom(ZOOM_STEP)),
    iconButton("minus", "Zoom out", () => stage.zoom(1 / ZOOM_STEP)),
    iconButton("screen", "Full screen", toggleFullScreen),
    iconButton("help", "Keys", toggleKeys),
  );
  const centre = element(
    "div.x-centre",
    {},
    banners(session),
    stage.element,
    listing.element,
    failureNotice(session),
    controls,
    waitingNotice(session),
  );
  const step = element(
    "div.x-step",
    {},
    centre,
    splitter(details, "Resize the side panel", "width", -1, toggleInspector),
    details,
    opening.overview ? overviewPane(session, opening.overview) : undefined,
  );
  const main = element("div.x-main", {}, step);
  if (tree) {
    main.prepend(
      tree.element,
      splitter(tree.element, "Resize the step tree", "width", 1, toggleTree),
    );
  }
  root.append(toolbar(session, stage, listing, search), main);
  if (tables) root.append(splitter(tables.body, "Resize the table", "height", -1), tables.element);
  root.append(keys);
  if (source.live) root.append(splitter(root, "Resize the explorer", "height", 1));

  const pictureStyles = element("style");
  host.attachShadow({ mode: "open" }).append(pictureStyles, element("style", {}, STYLES), root);
  watchTheme((theme) => {
    assign(root, { "data-theme": theme });
    pictureStyles.textContent = opening.styles[theme];
    stage.recolour();
  }, signal);

  sides.fit();
  session.on("place", () => {
    const { onOverview, stale } = session;
    if (onOverview && step.matches(":focus-within")) root.focus({ preventScroll: true });
    assign(root, { "aria-busy": !onOverview, "data-stale": stale, "data-overview": onOverview });
  });
  session.on("scene", () => assign(root, { "aria-busy": false, "data-stale": false }));
  // The tables are asked for once the first picture is there.
  let hasAskedForTables = false;
  session.on("selection", () => {
    if (!hasAskedForTables) void tables?.load();
    hasAskedForTables = true;
  });
  signal.addEventListener("abort", () => session.stop());
  return root;
}
