/** The notebook's entry point: an anywidget whose traits follow the explorer. */

import { mount } from "./app";
import { element } from "./dom";
import type { Kind, Opening, Place } from "./protocol";
import { hearTheKernel, type ManagedModel } from "./sources/hearing";
import { type Comm, KernelSource } from "./sources/kernel";
import { Session } from "./state/session";

interface Traits {
  step: number;
  selected: string | null;
  overlay: string | null;
  _on_overview: boolean;
  _opening: string;
  /** The answers that the first picture needs, so that it shows even if the kernel is busy. */
  _ready: string;
  /** The model's id, which also names the static picture in the next output. */
  _id: string;
  /** Counts how often Python set `step` to the value that it had. */
  _step_again: number;
  /** Where the range on show begins. */
  _first: number | null;
  _on_before: boolean;
}

interface Model extends Comm {
  get<K extends keyof Traits>(name: K): Traits[K];
  set<K extends keyof Traits>(name: K, value: Traits[K]): void;
  save_changes(): void;
  widget_manager: { get_model(id: string): Promise<ManagedModel> };
}

/** Moving a cell removes its view and makes another. */
const GRACE_MS = 1500;

/** Keeps the traits and the session in step, whichever of them changes. */
function link(model: Model, session: Session): void {
  let writing = false;
  /** What Python or another view asked for needs no echo, which might undo a later request. */
  let asked = false;
  const write = <K extends keyof Traits>(name: K, value: Traits[K]) => {
    if (model.get(name) === value) return;
    writing = true;
    model.set(name, value);
    writing = false;
    model.save_changes();
  };
  const read = (place: Place) => {
    if (writing) return;
    session.view = { ...session.view, overlay: model.get("overlay") ?? undefined };
    session.goToPath(place, model.get("selected"));
    asked = true;
  };
  const readStep = () => read({ step: model.get("step") });
  /** A range lasts until the step is set. */
  const readInPlace = () => {
    if (session.place.step === model.get("step")) read(session.place);
    else readStep();
  };
  session.on(["place", "pick"], () => {
    asked = false;
    write("_on_overview", session.onOverview);
    write("overlay", session.view.overlay ?? null);
    write("step", session.place.step);
    write("_first", session.place.first ?? null);
    write("_on_before", session.prefersBefore);
  });
  session.on("selection", () => {
    if (!asked) write("selected", session.selectedPath);
  });
  model.on("change:step", readStep);
  model.on("change:_step_again", readStep);
  model.on("change:selected", readInPlace);
  model.on("change:overlay", () => {
    if (!session.onOverview || model.get("overlay") !== null) readInPlace();
  });
  if (model.get("_on_overview")) session.showOverview();
  else readStep();
}

export default () => {
  let views = 0;
  let leaving = 0;
  return {
    async render({ model, el }: { model: Model; el: HTMLElement }) {
      // A model that was saved in the notebook has no kernel behind it: the static picture stays.
      const managed = await model.widget_manager.get_model(model.get("_id"));
      if (managed.comm_live === false) return;
      await hearTheKernel(managed);
      const opening: Opening = JSON.parse(model.get("_opening"));
      if (opening.empty) {
        el.append(element("p", {}, opening.empty));
        return;
      }
      const lifetime = new AbortController();
      const source = new KernelSource(model);
      for (const [kind, question, answer] of JSON.parse(model.get("_ready"))) {
        source.seed(kind as Kind, question, answer);
      }
      const session = new Session(opening, source);
      const host = element("div", { "data-lm-suppress-shortcuts": true });
      const picture = `.graphscope-static-${model.get("_id")}`;
      const hiding = `${picture}, .jp-OutputArea-child:has(${picture}) { display: none !important }`;
      const style = document.head.appendChild(element("style", {}, hiding));
      el.append(host);
      mount(host, session, lifetime.signal);
      link(model, session);
      const report = (kind: "shown" | "hidden") => {
        try {
          model.send({ kind });
        } catch {
          // The kernel has gone, and with it all that there was to free.
        }
      };
      views += 1;
      clearTimeout(leaving);
      report("shown");
      return () => {
        lifetime.abort();
        source.stop();
        style.remove();
        host.remove();
        views -= 1;
        if (views === 0) leaving = setTimeout(() => report("hidden"), GRACE_MS);
      };
    },
  };
};
