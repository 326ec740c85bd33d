/** The bar above the picture: stepping, Before / Diff / After, changes, search, view and export. */

import { assign, button, type Child, dotted, element, fill, iconButton, toolButton } from "../dom";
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
    const stop = session.onOverview
      ? 0
      : list.stops.findLastIndex((other) => !list.precedes(place.step, other));
    position.hidden = session.onOverview;
    slider.max = String(Math.max(0, list.stops.length - 1));
    slider.value = String(stop);
    const { first, step } = place;
    position.textContent = first === undefined ? `step ${step}` : `steps ${first}–${step}`;
    assign(slider, { "aria-valuetext": `${position.textContent}, ${session.title}` });
    // A disabled button would drop the keyboard focus.
    assign(previous, { "aria-disabled": session.neighbour(-1) === undefined });
    assign(next, { "aria-disabled": session.neighbour(1) === undefined });
  });
  return [previous, next, slider, position];
}

/** What is said after the title. */
function factsOf(session: Session): string {
  const { overview, steps, methods } = session.opening;
  if (overview && session.onOverview) return dotted([overview.title, overview.facts]);
  const step = steps[session.place.step];
  if (!step || session.place.first !== undefined) return "";
  const method = methods.length > 1 ? step.method : undefined;
  const time = step.seconds === undefined ? undefined : duration(step.seconds);
  return dotted([method, step.note, step.name, time]);
}

function title(session: Session): HTMLElement {
  const made = element("div.x-title", { "aria-live": "polite" });
  session.on("place", () => {
    const facts = factsOf(session);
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
  picker.addEventListener("change", () =>
    session.setMethod(picker.value === "" ? undefined : picker.value),
  );
  session.on("steps", () => {
    picker.value = session.list.method ?? "";
  });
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
  const update = () => {
    const { change, changes } = session.lines ? listing : stage;
    const total = changes.length;
    if (total > 0)
      fill(next, element("span.x-roomy", {}, "change "), `${change + 1} of ${total} ›`);
    else fill(next, session.mode === "diff" ? "no change" : "changes ›");
    for (const part of [previous, next]) assign(part, { "aria-disabled": total === 0 });
  };
  stage.onChange = update;
  listing.onChange = update;
  made.hidden = session.opening.steps.every((step) => step.plain);
  return made;
}

export function toolbar(session: Session, stage: Stage, listing: Listing, search: Search) {
  const { tree, methods, overview } = session.opening;
  const onlyOn = (pane: "overview" | "step", ...tools: Child[]) => {
    const made = element("div.x-some", {}, ...tools);
    session.on("place", () => {
      made.hidden = session.onOverview !== (pane === "overview");
    });
    return made;
  };

  const where = element("div.x-where");
  if (tree) where.append(...stepper(session));
  where.append(title(session));
  // On the overview, the table of figures chooses the method.
  if (methods.length > 1) where.append(onlyOn("step", methodPicker(session)));

  const copy = overview ? copyButton("Copy as Markdown", async () => overview.markdown) : undefined;
  const tools = element(
    "div.x-tools",
    {},
    onlyOn("step", modeSwitch(session), changeStepper(session, stage, listing)),
    search.element,
    onlyOn(
      "step",
      viewMenu(session),
      toolButton("fit", "Fit", "f", () => stage.fit()),
    ),
    onlyOn("overview", copy),
    toolButton("save", "Export SVG", "e", () => downloadSvg(session)),
  );
  return element("header.x-toolbar", {}, where, tools);
}
