/** The bar above the picture: stepping, Before / Diff / After, changes, search, view and export. */

import { assign, button, element, fill, iconButton, toolButton } from "../dom";
import { downloadSvg } from "../picture/download";
import type { Stage } from "../picture/stage";
import type { Session } from "../state/session";
import { copyButton } from "./copy";
import type { Listing } from "./listing";
import { viewMenu } from "./menu";
import type { Search } from "./search";

function duration(seconds: number): string {
  if (seconds >= 1) return `${seconds.toFixed(1)} s`;
  return seconds >= 0.001 ? `${Math.round(seconds * 1000)} ms` : "under 1 ms";
}

function stepper(session: Session): HTMLElement[] {
  const slider = element("input", { type: "range", min: 0, "aria-label": "Step" });
  const position = element("span.x-position", { title: "Its index in trace.steps" });
  position.style.minWidth = `${String(session.opening.steps.length).length + 4}ch`;
  slider.addEventListener("input", () => {
    const step = session.list.stops[slider.valueAsNumber];
    if (step !== undefined) session.go({ step });
  });
  const previous = iconButton("previous", "Previous step", () => session.advance(-1));
  const next = iconButton("next", "Next step", () => session.advance(1));
  session.on(["place", "steps"], () => {
    const { list, place } = session;
    const at = session.onOverview
      ? 0
      : list.stops.findLastIndex((stop) => !list.precedes(place.step, stop));
    position.hidden = session.onOverview;
    slider.max = String(Math.max(0, list.stops.length - 1));
    slider.value = String(at);
    const { first, step } = place;
    position.textContent = first === undefined ? `step ${step}` : `steps ${first}–${step}`;
    assign(slider, { "aria-valuetext": `${position.textContent}, ${session.title}` });
    // A disabled button would drop the keyboard focus.
    assign(previous, { "aria-disabled": session.neighbour(-1) === undefined });
    assign(next, { "aria-disabled": session.neighbour(1) === undefined });
  });
  return [previous, next, slider, position];
}

function title(session: Session): HTMLElement {
  const made = element("div.x-title", { "aria-live": "polite" });
  session.on("place", () => {
    const { first, step } = session.place;
    const { note, name, method, seconds } =
      (first === undefined && session.opening.steps[step]) || {};
    const several = session.opening.methods.length > 1;
    const overview = session.onOverview && session.opening.overview;
    const words = overview
      ? [overview.title, overview.facts]
      : [several && method, note, name, seconds && duration(seconds)];
    const facts = words.filter(Boolean).join(" · ");
    fill(
      made,
      element("b", { title: session.title }, session.title),
      element("span", { title: facts }, facts),
    );
  });
  return made;
}

function methodPicker(session: Session): HTMLElement {
  const options = session.opening.methods.map((name) => element("option", { value: name }, name));
  const picker = element(
    "select",
    { "aria-label": "Method" },
    element("option", { value: "" }, "All methods"),
    ...options,
  );
  picker.addEventListener("change", () => session.setMethod(picker.value || undefined));
  session.on("steps", () => Object.assign(picker, { value: session.list.method ?? "" }));
  return picker;
}

function modeSwitch(session: Session): HTMLElement {
  const { steps, sides } = session.opening;
  const made = element("div.x-segments", { role: "group", "aria-label": "Side" });
  for (const mode of ["before", "diff", "after"] as const) {
    const choice = made.appendChild(button("", () => session.setMode(mode)));
    session.on("place", () => {
      const [before, after] = steps[session.place.step]?.sides ?? sides;
      choice.textContent = { before, diff: "Diff", after }[mode];
      assign(choice, { "aria-pressed": session.mode === mode, "aria-disabled": session.plain });
    });
  }
  made.hidden = session.opening.steps.every((step) => step.plain);
  return made;
}

function changeStepper(session: Session, stage: Stage, listing: Listing): HTMLElement {
  const move = (direction: 1 | -1) => (session.lines ? listing : stage).nextChange(direction);
  const next = button("", () => move(1), { title: "Next change (n)" });
  const previous = button("‹", () => move(-1), {
    "aria-label": "Previous change",
    title: "Previous change (p)",
  });
  const made = element("div.x-segments.x-changes", {}, previous, next);
  stage.onChange = listing.onChange = () => {
    const [at, total] = session.lines
      ? [listing.change, listing.changes.length]
      : [stage.change, session.scene?.picture.changes.length];
    if (total) fill(next, element("span.x-roomy", {}, "change "), `${at + 1} of ${total} ›`);
    else fill(next, session.mode === "diff" ? "no change" : "changes ›");
    for (const part of [previous, next]) assign(part, { "aria-disabled": !total });
  };
  made.hidden = session.opening.steps.every((step) => step.plain);
  return made;
}

export function toolbar(session: Session, stage: Stage, listing: Listing, search: Search) {
  const { tree, methods, overview } = session.opening;
  const shown = (onOverview: boolean, ...tools: (HTMLElement | false | null)[]) => {
    const made = element("div.x-some", {}, ...tools);
    session.on("place", () => Object.assign(made, { hidden: session.onOverview !== onOverview }));
    return made;
  };
  return element(
    "header.x-toolbar",
    {},
    element(
      "div.x-where",
      {},
      ...(tree ? stepper(session) : []),
      title(session),
      methods.length > 1 && methodPicker(session),
    ),
    element(
      "div.x-tools",
      {},
      shown(false, modeSwitch(session), changeStepper(session, stage, listing)),
      search.element,
      shown(
        false,
        viewMenu(session),
        toolButton("fit", "Fit", "f", () => stage.fit()),
      ),
      shown(true, overview && copyButton("Copy as Markdown", async () => overview.markdown)),
      toolButton("save", "Export SVG", "e", () => downloadSvg(session)),
    ),
  );
}
