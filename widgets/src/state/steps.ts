/** Which steps are listed: the filters, the folds, and the order in which stepping visits them. */

import type { Opening, Severity, Step } from "../protocol";

/** `id` is a step's index; past the last step come the rows that delegates alike share. */
export type Row = { id: number; depth: number };

const ROOT = -1;
const GRAVITY: (Severity | undefined)[] = [undefined, "note", "warning", "error"];

/** What decides which steps are listed. */
export type Filters = Pick<StepList, "everything" | "name" | "method" | "touching">;

/** Whether a step has something of its own to look at. */
export function hasContent(step: Step): boolean {
  return step.counts !== undefined || step.plain === true || step.remarked === true;
}

export class StepList {
  everything = false;
  name = "";
  method?: string;
  /** Set while only the steps that touch one node are listed. */
  touching?: { path: string; steps: Set<number> };
  readonly open = new Set<number>();
  /** What each row says, of the chosen method alone. */
  entries: Step[] = [];
  /** The steps that stepping visits, in order. */
  stops: number[] = [];
  /** How many steps of the chosen method changed nothing. */
  quiet = 0;
  /** For each row, the gravest mark on it or below it. */
  marks: (Severity | undefined)[] = [];
  private readonly parents: (number | undefined)[];
  private readonly below = new Map<number, number[]>();
  /** The steps in the order of the tree. A late backward graph has a higher index than its place. */
  private readonly order: number[] = [];
  /** For each step, its position in `order`. */
  private readonly positions: number[] = [];
  private listed = new Set<number>();

  constructor(private readonly opening: Pick<Opening, "steps" | "alike">) {
    const { steps, alike } = opening;
    this.parents = [...steps, ...alike].map((entry) => entry.parent);
    for (const [position, { members }] of alike.entries()) {
      for (const member of members) this.parents[member] = steps.length + position;
    }
    for (const index of steps.keys()) this.addRow(index);
    this.orderSteps(steps);
    this.refresh();
    if (this.stops.length === 0) {
      this.everything = true;
      this.refresh();
    }
  }

  /** A row that delegates share is added with the first of them. */
  private addRow(id: number): void {
    const parent = this.parents[id] ?? ROOT;
    if (!this.below.has(parent)) {
      this.below.set(parent, []);
      if (!this.isStep(parent)) this.addRow(parent);
    }
    this.below.get(parent)?.push(id);
  }

  private orderSteps(steps: Step[]): void {
    const inside = new Map<number, number[]>();
    for (const [index, { parent = ROOT }] of steps.entries()) {
      if (!inside.has(parent)) inside.set(parent, []);
      inside.get(parent)?.push(index);
    }
    const visit = (parent: number) => {
      for (const index of inside.get(parent) ?? []) {
        this.positions[index] = this.order.length;
        this.order.push(index);
        visit(index);
      }
    };
    visit(ROOT);
  }

  get filtered(): boolean {
    return this.name !== "" || this.touching !== undefined;
  }

  isStep(id: number): boolean {
    return id < this.opening.steps.length;
  }

  /** Whether a row has listed rows inside it. */
  opens(id: number): boolean {
    return this.children(id).some((child) => this.listed.has(child));
  }

  /** Applies the filters. A search by name also finds steps that changed nothing. */
  refresh(): void {
    const { steps, alike } = this.opening;
    const { method, touching } = this;
    this.entries = [...steps, ...alike].map((entry) => {
      const own = method === undefined ? undefined : entry.methods?.[method];
      return own ? { ...entry, counts: own.counts, mark: own.mark } : entry;
    });
    const candidates = this.order.filter((index) => this.inMethod(index) && !steps[index]?.absent);
    const worthListing = new Set<number>();
    this.marks = [];
    for (const index of candidates) {
      const entry = this.entries[index] as Step;
      const isMarked = entry.mark || entry.gap || entry.kept || entry.skipped;
      if (!hasContent(entry) && !isMarked) continue;
      for (const id of this.withAncestors(index)) {
        worthListing.add(id);
        if (GRAVITY.indexOf(entry.mark) > GRAVITY.indexOf(this.marks[id]))
          this.marks[id] = entry.mark;
      }
    }
    this.quiet = candidates.filter((index) => !worthListing.has(index)).length;
    this.stops = candidates.filter((index) => {
      if (touching && !touching.steps.has(index)) return false;
      if (this.name !== "") return this.isNamed(index);
      return this.everything || worthListing.has(index);
    });
    this.listed = new Set(this.stops.flatMap((index) => this.withAncestors(index)));
  }

  /** Drops the filters that hide a step, and tells whether there were any. */
  admit(index: number): boolean {
    const otherMethod = !this.inMethod(index);
    const filteredOut = this.filtered && !this.listed.has(index);
    if (!otherMethod && !filteredOut) return false;
    if (otherMethod) this.method = this.entries[index]?.method;
    this.name = "";
    this.touching = undefined;
    this.refresh();
    return true;
  }

  /** Opens as many levels of steps as fit into `room` rows. */
  unfold(room: number, current: number): void {
    let level = this.children(ROOT);
    while (level.length > 0) {
      const opened = level.filter((id) => !this.open.has(id) && this.isStep(id));
      for (const id of opened) this.open.add(id);
      if (this.rows(current).length > room) {
        for (const id of opened) this.open.delete(id);
        return;
      }
      level = level
        .flatMap((id) => (this.open.has(id) ? this.children(id) : []))
        .filter((id) => this.listed.has(id));
    }
  }

  openTo(index: number): void {
    for (const around of this.withAncestors(index).slice(1)) this.open.add(around);
  }

  inMethod(index: number): boolean {
    const { method, methods } = this.opening.steps[index] ?? {};
    if (!this.method) return true;
    if (methods) return Object.hasOwn(methods, this.method);
    return !method || method === this.method;
  }

  precedes(earlier: number, later: number): boolean {
    return (this.positions[earlier] ?? Infinity) < (this.positions[later] ?? Infinity);
  }

  neighbour(index: number, direction: 1 | -1): number | undefined {
    return direction > 0
      ? this.stops.find((stop) => this.precedes(index, stop))
      : this.stops.findLast((stop) => this.precedes(stop, index));
  }

  /** The current step has a row even if it changed nothing. */
  rows(current: number): Row[] {
    const rows: Row[] = [];
    const aroundCurrent = new Set(this.filtered ? [] : this.withAncestors(current));
    const visit = (parent: number, depth: number) => {
      for (const id of this.children(parent)) {
        if (!this.listed.has(id) && !aroundCurrent.has(id)) continue;
        rows.push({ id, depth });
        if (this.open.has(id) || this.filtered) visit(id, depth + 1);
      }
    };
    visit(ROOT, 0);
    return rows;
  }

  private children(id: number): number[] {
    return this.below.get(id) ?? [];
  }

  /** A row and those around it, innermost first. */
  private withAncestors(id: number): number[] {
    const parent = this.parents[id];
    return parent === undefined ? [id] : [id, ...this.withAncestors(parent)];
  }

  private isNamed(index: number): boolean {
    const { label, note = "", name = "" } = this.entries[index] as Step;
    return `${label} ${note} ${name}`.toLowerCase().includes(this.name.toLowerCase());
  }
}
