/** The state of one explorer, and every way of changing it. The panes listen, and draw. */

import type {
  Anchor,
  Line,
  Mode,
  Opening,
  OverviewSection,
  Place,
  Selection,
  Source,
  View,
} from "../protocol";
import { contains } from "../rects";
import { prefetch } from "./prefetch";
import { pathIn, Scene } from "./scene";
import { type Filters, StepList } from "./steps";

/** What should stay put, or come into view, when the next picture replaces this one. */
export type Aim = { at: "step" | "view" | "whole" | "selection" } | { at: "group"; key: string };

interface Events {
  /** The step, the mode or an option changed; its picture may still be on its way. */
  place: [];
  steps: [];
  /** Another model or method is the chosen one. */
  section: [];
  scene: [aim: Aim];
  /** The user picked a node of the picture as it stands, or none. */
  pick: [];
  selection: [];
  waiting: [];
}

/** How long a ready picture waits for the selection to be followed into it. */
const PATIENCE_MS = 350;
export const OVERDUE_MS = 500;

async function takesLong(answer: Promise<unknown>): Promise<boolean> {
  const patienceOver = new Promise<boolean>((resolve) =>
    setTimeout(() => resolve(true), PATIENCE_MS),
  );
  return Promise.race([answer.then(() => false), patienceOver]);
}

function samePlace(a: Place, b: Place): boolean {
  return a.step === b.step && a.first === b.first;
}

export class Session {
  readonly list: StepList;
  place: Place;
  view: View = {};
  /** Whether the overview covers the step. Whatever asks for a picture leaves it. */
  onOverview = false;
  /** The chosen model and method, as a position in the overview's sections. */
  sectionIndex = 0;
  asText = false;
  focused = false;
  selection: Selection | null = null;
  scene?: Scene;
  lines?: Line[];
  /** Why there is no picture. */
  failure?: string;
  overdue = 0;
  /** The last selection and where it held, so that it outlasts steps that lack the node. */
  anchor?: Anchor;
  /** The place of the picture on show, which lags behind `place`. */
  private shown: Place;
  /** The options of the picture on show, which lag behind `view`. */
  private shownView: View = {};
  /** Whether another picture has been asked for, and has not come yet. */
  private isLoading = false;
  /** The end of a range that stays put while the other moves. */
  private pivot: number;
  private onShown?: (scene: Scene) => void;
  private chosenMode: Mode = "diff";
  /** The paths whose groups were opened to show a selection. */
  private revealed: string[] = [];
  /** The path whose neighbourhood is drawn. It stays while the user selects others in it. */
  private focus?: string;
  /** Counts the requests for a picture, so that the answers to an earlier one are dropped. */
  private turn = 0;
  private cancel?: (reason: Error) => void;
  private readonly listeners: { [E in keyof Events]?: ((...args: Events[E]) => void)[] } = {};

  constructor(
    readonly opening: Opening,
    readonly source: Source,
  ) {
    this.list = new StepList(opening);
    this.pivot = opening.start;
    this.place = { step: opening.start };
    this.shown = this.place;
  }

  get section(): OverviewSection | undefined {
    return this.opening.overview?.sections[this.sectionIndex];
  }

  get plain(): boolean {
    return this.isPlain(this.place);
  }

  get mode(): Mode {
    return this.modeAt(this.place);
  }

  get title(): string {
    return this.onOverview ? "Overview" : this.stepTitle;
  }

  /** The name of the step, or of the range. */
  get stepTitle(): string {
    const { first, step } = this.place;
    const ends = first === undefined ? [step] : [first, step];
    return ends.map((index) => this.opening.steps[index]?.label).join(" … ");
  }

  /** Whether the picture on show is still that of another step, mode, overlay or method. */
  get stale(): boolean {
    if (!samePlace(this.shown, this.place) || this.scene?.mode !== this.mode) return true;
    const { overlay, method } = this.shownView;
    return overlay !== this.view.overlay || method !== this.view.method;
  }

  /** Whether the user chose Before. A step with one graph, or with an overlay, shows After anyway. */
  get prefersBefore(): boolean {
    return this.chosenMode === "before";
  }

  get selectedPath(): string | null {
    if (!this.selection) return null;
    return pathIn(this.selection, this.mode) ?? pathIn(this.selection, "diff") ?? null;
  }

  modeAt(place: Place): Mode {
    return this.isPlain(place) || this.isOverlaid(place) ? "after" : this.chosenMode;
  }

  isOverlaid({ step, first }: Place): boolean {
    const measured = this.opening.overview?.measured[this.view.overlay ?? ""] ?? [];
    return first === undefined && measured.includes(step);
  }

  on<E extends keyof Events>(events: E | E[], listener: (...args: Events[E]) => void): void {
    for (const event of [events].flat() as E[]) {
      const list = (this.listeners[event] ?? []) as (typeof listener)[];
      Object.assign(this.listeners, { [event]: [...list, listener] });
    }
  }

  /** Goes to a step. Given no node, the selection is carried along. */
  go(place: Place, node?: Selection | null): void {
    const moved = this.onOverview || !samePlace(place, this.place);
    if (moved) {
      this.revealed = [];
      this.onShown = undefined;
    }
    if (place.first === undefined) this.pivot = place.step;
    this.place = place;
    if (moved && this.list.admit(place.step)) {
      this.view = { ...this.view, method: this.list.method };
      this.emit("steps");
    }
    this.followMethod(node);
    this.list.openTo(place.step);
    if (node !== undefined) this.anchor = node ? { ...place, node } : undefined;
    if (node && pathIn(node, this.chosenMode) === undefined) this.chosenMode = "diff";
    if (node) void this.load({ at: "selection" });
    else void this.load({ at: moved || !this.scene ? "step" : "view" });
  }

  /** Goes to a node by its path alone. The two sides may each have one: the side on show wins. */
  goToPath(place: Place, path: string | null): void {
    if (path === null || this.modeAt(place) !== "before") {
      this.go(place, path === null ? null : { after: path, before: path });
      return;
    }
    this.go(place, { before: path });
    const { anchor } = this;
    const question = { ...place, node: { before: path }, to: place };
    const lookInAfter = (found: Selection | null) => {
      if (!found && this.anchor === anchor) this.go(place, { after: path });
    };
    this.source.ask("follow", question).then(lookInAfter, () => {});
  }

  /** Goes to a node as one side of a comparison has it. */
  goToSide(step: number, node?: Selection): void {
    if (node) this.chosenMode = node.after === undefined ? "before" : "after";
    this.go({ step }, node);
  }

  /** Shows what a step changed, whichever side was chosen before. */
  goToDiff(step: number): void {
    this.chosenMode = "diff";
    this.go({ step }, null);
  }

  showOverview(): void {
    this.stop();
    this.supersede(() => {});
    this.onOverview = true;
    this.anchor = undefined;
    this.onShown = undefined;
    this.emit("place");
    this.setSelection(null);
  }

  /** Shows the overview of one model and method. Links, overlays and tables follow it. */
  showSection(index: number): void {
    const section = this.opening.overview?.sections[index];
    if (section) {
      const method = section.method ?? undefined;
      this.sectionIndex = index;
      this.pivot = section.steps.at(-1) ?? this.place.step;
      this.place = { step: this.pivot };
      this.view = { ...this.view, method };
      this.list.method = method;
      this.list.refresh();
      this.emit("section");
    }
    this.showOverview();
    this.emit("steps");
  }

  /** Goes to a topic's worst node in the chosen section, or to another step and node of its card. */
  showOverlay(topic: string | undefined, step?: number, node?: Selection): void {
    const worst = this.section?.worst[topic ?? ""];
    this.view = { ...this.view, overlay: worst ? topic : undefined };
    if (worst) this.asText = false;
    if (worst && step === undefined) {
      this.go({ step: worst.step }, worst.path === null ? null : { after: worst.path });
    } else {
      this.go({ step: step ?? this.place.step }, node);
    }
  }

  /** Goes back to what an address holds. */
  restore(place: Place, mode: Mode, node: Selection | null, view: View): void {
    this.view = { ...this.view, ...view };
    if (!this.isOverlaid(place)) this.chosenMode = mode;
    this.filterSteps({ method: view.method });
    this.go(place, node);
  }

  /** What stepping leads to. The overview comes before the first step. */
  neighbour(direction: 1 | -1): number | "overview" | undefined {
    if (this.onOverview) return direction > 0 ? this.list.stops[0] : undefined;
    const step = this.list.neighbour(this.place.step, direction);
    if (step === undefined && direction < 0 && this.opening.overview) return "overview";
    return step;
  }

  advance(direction: 1 | -1): void {
    const step = this.neighbour(direction);
    if (step === "overview") this.showOverview();
    else if (step !== undefined) this.go({ step });
  }

  /** Diffs across the steps between `other` and the last one that was chosen alone. */
  extend(other: number): void {
    const hasRanges = this.opening.history && this.source.live && !this.onOverview;
    if (!hasRanges || other === this.pivot) this.go({ step: other });
    else if (this.list.precedes(other, this.pivot)) this.go({ step: this.pivot, first: other });
    else this.go({ step: other, first: this.pivot });
  }

  /** Acts on the picture that was asked for: at once, or when it comes if the user still waits. */
  whenShown(action: (scene: Scene) => void): void {
    if (this.scene && !this.isLoading) action(this.scene);
    else this.onShown = action;
  }

  /** Selects a node of the picture as it stands. */
  select(node: Selection | null): void {
    this.anchor = node ? { ...this.shown, node } : undefined;
    if (!samePlace(this.shown, this.place)) {
      // The picture on show is still the last step's: the node is followed from there.
      void this.load({ at: "step" });
      return;
    }
    if (!node && this.focused) {
      this.setFocus(false);
      return;
    }
    this.emit("pick");
    this.setSelection(node);
    this.lookAhead();
  }

  setMode(mode: Mode): void {
    if (mode !== "after" && this.isOverlaid(this.place)) {
      this.view = { ...this.view, overlay: undefined };
    }
    this.chosenMode = mode;
    this.revealed = [];
    this.focus = undefined;
    void this.load({ at: "view" });
  }

  setText(asText: boolean): void {
    this.asText = asText;
    void this.load({ at: this.selection ? "selection" : "step" });
  }

  setView(options: View): void {
    if ("expand" in options) {
      this.view = { ...this.view, opened: undefined, closed: undefined };
      this.revealed = [];
    }
    this.view = { ...this.view, ...options };
    void this.load({ at: "expand" in options ? "step" : "view" }, options.expand !== "none");
  }

  /** Narrows everything to one method, and leaves a step or a node of another. */
  setMethod(method?: string): void {
    this.view = { ...this.view, method };
    this.filterSteps({ method });
    const { list, place } = this;
    const label = list.entries[place.step]?.label;
    const namesake = list.stops.find((stop) => {
      const entry = list.entries[stop];
      return entry?.method !== undefined && entry.label === label;
    });
    const step = namesake ?? list.neighbour(place.step, 1) ?? list.neighbour(place.step, -1);
    if (method !== undefined) this.anchor = undefined;
    if (step !== undefined && !list.inMethod(place.step)) this.go({ step });
    else void this.load({ at: "step" });
  }

  setFocus(focused: boolean): void {
    this.focused = focused && this.selection !== null && this.source.live;
    this.focus = undefined;
    void this.load({ at: this.focused ? "whole" : "view" });
  }

  toggleGroup(key: string, open: boolean): void {
    const without = (keys: string[] = []) => keys.filter((other) => other !== key);
    const opened = without(this.view.opened);
    const closed = without(this.view.closed);
    if (open) opened.push(key);
    else closed.push(key);
    const frame = this.scene?.groups.get(key);
    if (!open && frame) {
      this.revealed = this.revealed.filter((path) => {
        const rect = this.scene?.nodes.get(path) ?? this.scene?.removed.get(path);
        return rect !== undefined && !contains(frame, rect);
      });
    }
    this.view = { ...this.view, opened, closed };
    void this.load({ at: "group", key }, false);
  }

  filterSteps(filters: Partial<Filters>): void {
    Object.assign(this.list, filters);
    this.list.refresh();
    this.emit("steps");
    this.lookAhead();
  }

  /** Counts an answer as overdue if it takes long, so that the user is told. */
  async awaiting<T>(answer: Promise<T>): Promise<T> {
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      this.overdue += 1;
      this.emit("waiting");
    }, OVERDUE_MS);
    try {
      return await answer;
    } finally {
      clearTimeout(timer);
      if (isLate) {
        this.overdue -= 1;
        this.emit("waiting");
      }
    }
  }

  stop(): void {
    this.turn += 1;
  }

  /** In a step over several methods, a node's path begins with its method. */
  private methodOf(node: Selection | null | undefined): string | undefined {
    const path = node ? pathIn(node, "diff") : undefined;
    const methods = Object.keys(this.opening.steps[this.place.step]?.methods ?? {});
    return methods.find((method) => path?.startsWith(`${method}/`));
  }

  /** A link may lead out of the method that was picked. */
  private followMethod(node: Selection | null | undefined): void {
    const method = this.methodOf(node);
    if (method === undefined || this.list.method === undefined || method === this.list.method)
      return;
    this.view = { ...this.view, method };
    this.filterSteps({ method });
  }

  /** Chooses the model and method of the step on show, unless the chosen ones share that step. */
  private followPlace(): void {
    const { steps, overview } = this.opening;
    let stage = this.place.step;
    for (let above = steps[stage]?.parent; above !== undefined; above = steps[above]?.parent) {
      stage = above;
    }
    const method =
      this.list.method ?? steps[this.place.step]?.method ?? this.methodOf(this.anchor?.node);
    const fits = (section: OverviewSection) =>
      section.steps.includes(stage) && (!section.method || !method || section.method === method);
    if (this.section && fits(this.section)) return;
    const index = overview?.sections.findIndex(fits) ?? -1;
    if (index >= 0) {
      this.sectionIndex = index;
      this.emit("section");
    }
  }

  private isPlain(place: Place): boolean {
    return place.first === undefined && Boolean(this.opening.steps[place.step]?.plain);
  }

  private emit<E extends keyof Events>(event: E, ...args: Events[E]): void {
    for (const listener of this.listeners[event] ?? []) listener(...args);
  }

  /** Asks for the picture of the current place, follows the selection into it, and shows both. */
  private async load(aim: Aim, reveal = true): Promise<void> {
    this.turn += 1;
    const { turn, place, mode, anchor } = this;
    const isCurrent = () => turn === this.turn;
    this.onOverview = false;
    this.isLoading = true;
    // An overdue answer to a question that is no longer asked must not keep the notice up.
    const superseded = new Promise<never>((_, reject) => this.supersede(reject));
    superseded.catch(() => {});
    const wait = <T>(answer: Promise<T>) => this.awaiting(Promise.race([answer, superseded]));
    const draw = async (options: View) => {
      const view = { ...this.view, ...options };
      return new Scene(
        await wait(this.source.ask("picture", { ...place, mode, view }, isCurrent)),
        mode,
      );
    };

    const following = this.followSelection(isCurrent);
    if (!this.isSelectionHere()) this.focus = undefined;
    this.followPlace();
    this.emit("place");
    try {
      const { method } = this.view;
      let scene = await draw({ reveal: this.revealed.length > 0 ? this.revealed : undefined });
      let lines: Line[] | undefined;
      if (this.asText)
        lines = await wait(this.source.ask("text", { ...place, mode, method }, isCurrent));

      // While the kernel is busy, a prefetched picture is shown without its selection.
      const meanwhile = async <T>(answer: Promise<T>): Promise<T> => {
        const isLate = await takesLong(answer);
        if (isLate && isCurrent() && this.scene?.picture !== scene.picture) {
          this.present(scene, lines, null, aim);
          aim = { at: "selection" };
        }
        return answer;
      };
      const node = await meanwhile(wait(following));
      if (!isCurrent()) return;

      const path = node ? pathIn(node, mode) : undefined;
      if (path !== undefined && this.focused) {
        this.focus ??= path;
        scene = await meanwhile(draw({ focus: this.focus }));
      }
      if (path !== undefined && reveal && !scene.rectOf(node)) {
        const revealed = [...this.revealed, path];
        this.focus = this.focused ? path : undefined;
        scene = await meanwhile(draw(this.focused ? { focus: path } : { reveal: revealed }));
        if (isCurrent()) this.revealed = revealed;
      }
      if (!isCurrent()) return;

      // A node clicked while this picture was on its way stays selected.
      const hasClicked = this.anchor !== anchor;
      if (node && !hasClicked) this.anchor = { ...place, node };
      this.present(scene, lines, hasClicked ? this.selection : node, aim);
      this.lookAhead();
    } catch (error) {
      if (isCurrent()) this.fail(error as Error, aim);
    }
  }

  /** Whether the selection was made at the current place, or has been followed into it. */
  private isSelectionHere(): boolean {
    const { anchor } = this;
    return anchor !== undefined && samePlace(anchor, this.place) && anchor.node === this.selection;
  }

  /** The node that the last selection is at the current place. */
  private async followSelection(wanted: () => boolean): Promise<Selection | null> {
    const { anchor, place } = this;
    if (!anchor) return null;
    const side = this.mode === "before" ? "before" : "after";
    if (this.isSelectionHere() && anchor.node[side] !== undefined) return anchor.node;
    return this.source.ask("follow", { ...anchor, to: place }, wanted).catch(() => null);
  }

  private fail(error: Error, aim: Aim): void {
    this.failure = error.message;
    this.scene = undefined;
    this.lines = undefined;
    this.onShown = undefined;
    this.setSelection(null);
    this.emit("scene", aim);
  }

  private supersede(cancel: (reason: Error) => void): void {
    this.cancel?.(new Error("Superseded."));
    this.cancel = cancel;
  }

  private present(scene: Scene, lines: Line[] | undefined, node: Selection | null, aim: Aim): void {
    this.shown = this.place;
    this.shownView = this.view;
    this.isLoading = false;
    this.scene = scene;
    this.lines = lines;
    this.failure = undefined;
    this.selection = node;
    this.emit("scene", aim);
    this.setSelection(node);
    this.onShown?.(scene);
    this.onShown = undefined;
  }

  private setSelection(node: Selection | null): void {
    this.selection = node;
    this.emit("selection");
  }

  private lookAhead(): void {
    if (this.onOverview) return;
    const { turn, anchor } = this;
    void prefetch(this, () => turn === this.turn && anchor === this.anchor);
  }
}
