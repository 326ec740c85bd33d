/** Puts the panes together into one explorer, inside a shadow root. */

import { assign, element, iconButton } from "./dom";
import { type Binding, keyList, listen } from "./keys";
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
import { moveCursor, toggleAtCursor } from "./picture/cursor";
import { downloadSvg } from "./picture/download";
import { Stage } from "./picture/stage";
import type { Session } from "./state/session";
import { watchTheme } from "./theme";

declare const STYLES: string;

const PAN = 80;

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
  const toggleScreen = () =>
    void (fullScreen() ? document.exitFullscreen() : root.requestFullscreen());
  const toggleKeys = () => {
    keys.hidden = !keys.hidden;
    root.focus({ preventScroll: true });
  };
  const goTo = (step?: number) => step !== undefined && session.go({ step });
  const move = (by: 1 | -1) => {
    if (session.onOverview) session.advance(by);
    else if (session.lines) listing.move(by);
    else moveCursor(session, stage, by);
  };
  const change = (by: 1 | -1) =>
    session.onOverview || (session.lines ? listing : stage).nextChange(by);
  const leave = () => {
    const typing = host.shadowRoot?.activeElement?.closest(".x-search, .x-anchor, .x-steps input");
    if (!keys.hidden) keys.hidden = true;
    else if (!typing && session.focused) session.setFocus(false);
    else if (!typing && session.selection) session.select(null);
    else if (!typing) return (host.closest(".jp-Cell") as HTMLElement | null)?.focus();
    root.focus({ preventScroll: true });
  };

  const bindings: (Binding | false)[] = [
    [
      "← →",
      "Previous or next step",
      { ArrowLeft: () => session.advance(-1), ArrowRight: () => session.advance(1) },
    ],
    [
      "Home End",
      "First or last step",
      { Home: () => goTo(session.list.stops[0]), End: () => goTo(session.list.stops.at(-1)) },
    ],
    [
      "↑ ↓",
      "Previous or next node; in the tree, row",
      { ArrowUp: () => move(-1), ArrowDown: () => move(1) },
    ],
    [
      "Enter",
      "Open or close a group, or a row of the tree",
      { Enter: () => session.onOverview || toggleAtCursor(session, stage) },
    ],
    ["n p", "Next or previous change", { n: () => change(1), p: () => change(-1) }],
    [
      "b d a",
      `${opening.sides[0]}, Diff, ${opening.sides[1]}`,
      {
        b: () => session.setMode("before"),
        d: () => session.setMode("diff"),
        a: () => session.setMode("after"),
      },
    ],
    ["t", "Picture or FX code", { t: () => session.setText(!session.asText) }],
    ["/", "Search", { "/": () => search.input.focus() }],
    source.live && [
      "o",
      "Focus on the selected node",
      { o: () => session.setFocus(!session.focused) },
    ],
    [
      "+ − f",
      "Zoom in, zoom out, fit",
      {
        "+": () => stage.zoom(1.25),
        "=": () => stage.zoom(1.25),
        "-": () => stage.zoom(0.8),
        f: () => stage.fit(),
      },
    ],
    [
      "Shift + arrows",
      "Pan",
      {
        "Shift+ArrowLeft": () => stage.pan(PAN, 0),
        "Shift+ArrowRight": () => stage.pan(-PAN, 0),
        "Shift+ArrowUp": () => stage.pan(0, PAN),
        "Shift+ArrowDown": () => stage.pan(0, -PAN),
      },
    ],
    ["Ctrl + scroll", "Zoom; Shift + scroll pans"],
    source.live && ["Shift + click", "In the tree, diff across a range; Shift + ↑ ↓ too"],
    ["[ ]", "Show or hide the tree, the inspector", { "[": toggleTree, "]": toggleInspector }],
    ["F", "Full screen", { F: toggleScreen }],
    ["e", "Export SVG", { e: () => downloadSvg(session) }],
    ["Esc", "Close, deselect, then leave the explorer", { Escape: leave }],
    ["?", "This list", { "?": toggleKeys }],
  ];
  const offered = bindings.filter((binding) => binding !== false);
  const keys = keyList(offered, toggleKeys);
  listen(root, offered);

  const controls = element(
    "div.x-controls",
    {},
    tree && iconButton("left", "Show or hide the step tree", toggleTree),
    iconButton("right", "Show or hide the side panel", toggleInspector),
    iconButton("plus", "Zoom in", () => stage.zoom(1.25)),
    iconButton("minus", "Zoom out", () => stage.zoom(0.8)),
    iconButton("screen", "Full screen", toggleScreen),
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
    opening.overview && overviewPane(session, opening.overview),
  );
  root.append(
    toolbar(session, stage, listing, search),
    element(
      "div.x-main",
      {},
      tree?.element,
      tree && splitter(tree.element, "Resize the step tree", "width", 1, toggleTree),
      step,
    ),
    ...(tables ? [splitter(tables.body, "Resize the table", "height", -1), tables.element] : []),
    keys,
  );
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
  let first = true;
  session.on("selection", () => {
    if (first) void tables?.load();
    first = false;
  });
  signal.addEventListener("abort", () => session.stop());
  return root;
}
