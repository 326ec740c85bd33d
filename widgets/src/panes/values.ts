/** The selected node's tensors before and after a kept step, as a part of the inspector. */

import { assign, type Child, element, fill } from "../dom";
import type { ComparedTensors, Place, Selection, Values } from "../protocol";
import { OVERDUE_MS, type Session } from "../state/session";
import { rowList, spans } from "./spans";

/** A node that the user only passes over is not worth a run, which holds up the kernel. */
const REST_MS = 120;

export class ValuesPane {
  readonly element = element("div.x-values", { role: "group", "aria-label": "Values" });
  private height = 0;

  constructor(private readonly session: Session) {}

  /** Hides the last node's numbers. Their room stays, so that what is below does not jump. */
  clear(): void {
    assign(this.element, { "aria-busy": true });
    this.element.style.minHeight = `${this.height}px`;
    fill(this.element);
  }

  async show(place: Place, node: Selection, isWanted: () => boolean): Promise<void> {
    await new Promise((resolve) => setTimeout(resolve, REST_MS));
    if (!isWanted()) return;
    const timer = setTimeout(() => {
      if (isWanted()) fill(this.element, remark("Waiting for the kernel to run both graphs…"));
    }, OVERDUE_MS);
    const parts = await this.session.source.ask("values", { ...place, node }, isWanted).then(
      (values) => this.parts(values),
      (error: Error) => [element("p", {}, error.message)],
    );
    clearTimeout(timer);
    if (!isWanted()) return;
    assign(this.element, { "aria-busy": false, style: undefined });
    fill(this.element, ...parts);
    this.height = this.element.offsetHeight;
  }

  private parts({ lead, results, notes }: Values): Child[] {
    return [
      ...lead.map((line) => element("p", {}, ...spans(this.session, line))),
      ...results.map((result) => this.result(result)),
      ...notes.map(remark),
    ];
  }

  private result(result: ComparedTensors): HTMLElement {
    const { session } = this;
    const { title, verdict, histogram, rows, notes } = result;
    const heading = element("h4");
    if (title) heading.append(element("span.x-muted", {}, `${title} `));
    if (verdict) heading.append(...spans(session, [verdict]));
    const chart = element("figure");
    if (histogram) {
      const ends = histogram.ends.map((end) => element("span", {}, end));
      chart.append(...spans(session, [histogram.chart]), element("figcaption", {}, ...ends));
    }
    return element(
      "div.x-result",
      {},
      title || verdict ? heading : undefined,
      histogram ? chart : undefined,
      table(result),
      element("div", {}, rowList(session, rows), ...notes.map(remark)),
    );
  }
}

/** Its head is the histogram's legend too. */
function table({ sides, table: rows }: ComparedTensors): HTMLElement {
  const heads = sides.map((side) => element("th", {}, element(`i.x-of-${side}`), side));
  const lines = rows.map(([label, cells]) => {
    const kind = new Set(cells).size > 1 ? "td.x-unequal" : "td";
    const values = cells.map((cell) => element(kind, {}, ...breakableType(cell)));
    return element("tr", {}, element("th", { scope: "row" }, label), ...values);
  });
  return element("table", {}, element("tr", {}, element("td"), ...heads), ...lines);
}

/** Lets a type break before its shape and between its sizes. */
function breakableType(text: string): Child[] {
  return text.split(/(?=\[)|(?<=\[.*,)/).flatMap((part) => [part, element("wbr")]);
}

function remark(text: string): HTMLElement {
  return element("p.x-remark", {}, text);
}
