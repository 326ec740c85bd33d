/** What each key does. */

import type { Binding } from "./keys";
import type { Listing } from "./panes/listing";
import type { Search } from "./panes/search";
import type { Sides } from "./panes/sides";
import { moveCursor, toggleAtCursor } from "./picture/cursor";
import { downloadSvg } from "./picture/download";
import { type Stage, ZOOM_STEP } from "./picture/stage";
import type { Session } from "./state/session";

/** The parts of an explorer that keys act on. */
export interface Controlled {
  session: Session;
  stage: Stage;
  listing: Listing;
  search: Search;
  sides: Sides;
  toggleFullScreen(): void;
  toggleKeys(): void;
  back(): void;
}

const PAN = 80;

export function bindingsFor(explorer: Controlled): Binding[] {
  const { session, stage, listing, search, sides } = explorer;
  const [before, after] = session.opening.sides;

  function goTo(step: number | undefined): void {
    if (step !== undefined) session.go({ step });
  }
  function nextNode(direction: 1 | -1): void {
    if (session.onOverview) session.advance(direction);
    else if (session.lines) listing.move(direction);
    else moveCursor(session, stage, direction);
  }
  function nextChange(direction: 1 | -1): void {
    if (session.onOverview) return;
    if (session.lines) listing.nextChange(direction);
    else stage.nextChange(direction);
  }
  function toggleGroup(): void {
    if (!session.onOverview) toggleAtCursor(session, stage);
  }

  const all: (Binding & { needsKernel?: true })[] = [
    {
      keys: "← →",
      does: "Previous or next step",
      actions: { ArrowLeft: () => session.advance(-1), ArrowRight: () => session.advance(1) },
    },
    {
      keys: "Home End",
      does: "First or last step",
      actions: {
        Home: () => goTo(session.list.stops.at(0)),
        End: () => goTo(session.list.stops.at(-1)),
      },
    },
    {
      keys: "↑ ↓",
      does: "Previous or next node; in the tree, row",
      actions: { ArrowUp: () => nextNode(-1), ArrowDown: () => nextNode(1) },
    },
    {
      keys: "Enter",
      does: "Open or close a group, or a row of the tree",
      actions: { Enter: toggleGroup },
    },
    {
      keys: "n p",
      does: "Next or previous change",
      actions: { n: () => nextChange(1), p: () => nextChange(-1) },
    },
    {
      keys: "b d a",
      does: `${before}, Diff, ${after}`,
      actions: {
        b: () => session.setMode("before"),
        d: () => session.setMode("diff"),
        a: () => session.setMode("after"),
      },
    },
    {
      keys: "t",
      does: "Picture or FX code",
      actions: { t: () => session.setText(!session.asText) },
    },
    { keys: "/", does: "Search", actions: { "/": () => search.input.focus() } },
    {
      keys: "o",
      does: "Focus on the selected node",
      actions: { o: () => session.setFocus(!session.focused) },
      needsKernel: true,
    },
    {
      keys: "+ − f",
      does: "Zoom in, zoom out, fit",
      actions: {
        "+": () => stage.zoom(ZOOM_STEP),
        "=": () => stage.zoom(ZOOM_STEP),
        "-": () => stage.zoom(1 / ZOOM_STEP),
        f: () => stage.fit(),
      },
    },
    {
      keys: "Shift + arrows",
      does: "Pan",
      actions: {
        "Shift+ArrowLeft": () => stage.pan(PAN, 0),
        "Shift+ArrowRight": () => stage.pan(-PAN, 0),
        "Shift+ArrowUp": () => stage.pan(0, PAN),
        "Shift+ArrowDown": () => stage.pan(0, -PAN),
      },
    },
    { keys: "Ctrl + scroll", does: "Zoom; Shift + scroll pans" },
    {
      keys: "Shift + click",
      does: "In the tree, diff across a range; Shift + ↑ ↓ too",
      needsKernel: true,
    },
    {
      keys: "[ ]",
      does: "Show or hide the tree, the inspector",
      actions: { "[": sides.toggleTree, "]": sides.toggleInspector },
    },
    { keys: "F", does: "Full screen", actions: { F: explorer.toggleFullScreen } },
    { keys: "e", does: "Export SVG", actions: { e: () => downloadSvg(session) } },
    {
      keys: "Esc",
      does: "Close, deselect, then leave the explorer",
      actions: { Escape: explorer.back },
    },
    { keys: "?", does: "This list", actions: { "?": explorer.toggleKeys } },
  ];
  return all.filter((binding) => session.source.live || !binding.needsKernel);
}
