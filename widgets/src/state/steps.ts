/** Which steps are listed: the filters, the folds, and the order in which stepping visits them. */

import type { Severity, Step } from "../protocol";

export type Row = { step: number; depth: number } | { quiet: number[]; depth: number };

export const ROOT = -1;
const GRAVITY: (Severity | undefined)[] = [undefined, "note", "warning", "error"];

export class StepList {
  everything = false;
  name = "";
  method?: string;
  /** Set while only the steps that touch one node are listed. */
  touching?: { path: string; steps: Set<number> };
  readonly open = new Set<number>();
  /** Steps that changed nothing, which the user asked to see. */
  readonly asked = new Set<number>();
  /** The steps that stepping visits, in order. */
  stops: number[] = [];
  /** For each step, the gravest mark on it or below it. */
  readonly marks: (Severity | undefined)[];
  private readonly below = new Map<number, number[]>();
  private readonly telling = new Set<number>();
  private listed = new Set<number>();

  constructor(readonly steps: Step[]) {
    this.marks = steps.map(() => undefined);
    steps.forEach((step, index) => {
      const siblings = this.below.get(step.parent ?? ROOT);
      if (siblings) siblings.push(index);
      else this.below.set(step.parent ?? ROOT, [index]);
      if (!(step.counts || step.mark || step.gap || step.plain)) return;
      for (const around of this.lineOf(index)) {
        this.telling.add(around);
        if (GRAVITY.indexOf(step.mark) > GRAVITY.indexOf(this.marks[around])) {
          this.marks[around] = step.mark;
        }
      }
    });
    this.everything = this.telling.size === 0;
    this.refresh();
  }

  get filtered(): boolean {
    return Boolean(this.name || this.touching);
  }

  children(index: number): number[] {
    return this.below.get(index) ?? [];
  }

  /** A step and those around it, innermost first. */
  lineOf(index: number): number[] {
    const line = [];
    for (let at: number | undefined = index; at !== undefined; at = this.steps[at]?.parent) {
      line.push(at);
    }
    return line;
  }

  /** Applies the filters. A search by name also finds steps that changed nothing. */
  refresh(): void {
    const name = this.name.toLowerCase();
    this.stops = this.steps.flatMap((step, index) => {
      const shown = name
        ? step.label.toLowerCase().includes(name)
        : this.everything || this.touching || this.telling.has(index) || this.asked.has(index);
      return shown && this.inMethod(index) && (this.touching?.steps.has(index) ?? true)
        ? index
        : [];
    });
    this.listed = new Set(this.stops.flatMap((index) => this.lineOf(index)));
  }

  /** Opens as many levels as fit into `room` rows. */
  unfold(room: number, current: number): void {
    let level = this.children(ROOT);
    while (level.length) {
      const opened = level.filter((index) => !this.open.has(index));
      for (const index of opened) this.open.add(index);
      if (this.rows(current).filter((row) => "step" in row).length > room) {
        for (const index of opened) this.open.delete(index);
        return;
      }
      level = level.flatMap((index) => this.children(index)).filter((i) => this.listed.has(i));
    }
  }

  openTo(index: number): void {
    for (const around of this.lineOf(index).slice(1)) this.open.add(around);
  }

  neighbour(index: number, direction: 1 | -1): number | undefined {
    return direction > 0
      ? this.stops.find((stop) => stop > index)
      : this.stops.findLast((stop) => stop < index);
  }

  rows(current: number): Row[] {
    const rows: Row[] = [];
    const line = new Set(this.filtered ? [] : this.lineOf(current));
    const visit = (parent: number, depth: number) => {
      let quiet: number[] | undefined;
      for (const step of this.children(parent)) {
        if (this.listed.has(step) || line.has(step)) {
          quiet = undefined;
          rows.push({ step, depth });
          if (this.open.has(step) || this.filtered) visit(step, depth + 1);
        } else if (!this.filtered && this.inMethod(step)) {
          if (!quiet) {
            quiet = [];
            rows.push({ quiet, depth });
          }
          quiet.push(step);
        }
      }
    };
    visit(ROOT, 0);
    return rows;
  }

  private inMethod(index: number): boolean {
    const method = this.steps[index]?.method;
    return !this.method || !method || method === this.method;
  }
}
