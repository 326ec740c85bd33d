/** The tabs below the picture: findings, delegates, what was not delegated, constants. */

import { assign, button, element, fill, iconButton } from "../dom";
import type { Span, Table } from "../protocol";
import { isShort } from "../screen";
import type { Session } from "../state/session";
import { spans } from "./spans";

const PAGE = 100;
const FEWEST_ROWS_TO_FILTER = 6;

function textOf(span: Span): string {
  if (typeof span === "string") return span;
  return span.more ? span.more.map(textOf).join(" ") : span.text;
}

function matches(row: Span[][], needle: string): boolean {
  return row.flat().map(textOf).join(" ").toLowerCase().includes(needle.toLowerCase());
}

export class Tables {
  private readonly tabs = element("div.x-tabs", { role: "tablist", "aria-label": "Tables" });
  private readonly filter = element("input", {
    type: "search",
    placeholder: "Filter rows",
    "aria-label": "Filter rows",
  });
  private readonly toggle = iconButton("caret", "Show or hide the table", () =>
    this.show(this.current, !this.open),
  );
  readonly body = element("div.x-table", { role: "tabpanel", tabindex: 0 });
  readonly element = element(
    "section.x-tables",
    {},
    element("div.x-tabbar", {}, this.tabs, this.filter, this.toggle),
    this.body,
  );
  private tables: Table[];
  private current = 0;
  private open: boolean;
  private onOverview = false;
  private wasOpen = false;

  constructor(private readonly session: Session) {
    const { findings } = session.opening;
    this.tables = findings ? [findings] : [];
    this.open = !isShort() && (!findings || findings.rows.length > 0);
    this.filter.addEventListener("input", () => this.draw(PAGE));
    session.on(["steps", "section"], () => this.show(this.current, this.open));
    session.on("place", () => this.makeRoomForOverview());
    this.show(0, this.open);
  }

  /** The other tables take a while on a large trace, so they come after the first picture. */
  async load(): Promise<void> {
    const others = await this.session.source
      .ask("tables", {})
      .catch((error: Error) => [{ title: "Tables", columns: [], rows: [], empty: error.message }]);
    this.tables = [...this.tables, ...others];
    this.show(this.current, this.open);
  }

  /** The overview needs the room, and says the same in short. The table returns after it. */
  private makeRoomForOverview(): void {
    if (this.onOverview === this.session.onOverview) return;
    this.onOverview = this.session.onOverview;
    const open = !this.onOverview && (this.wasOpen || this.open);
    this.wasOpen = this.open;
    this.show(this.current, open);
  }

  private show(index: number, open: boolean): void {
    if (index !== this.current) this.filter.value = "";
    this.current = index;
    this.open = open;
    for (const [position, table] of this.tables.entries()) {
      const tab = this.tabs.children[position] ?? this.addTab(position);
      tab.textContent = `${table.title} ${table.unknown ? "?" : this.rowsOf(table).length}`;
      assign(tab, { "aria-selected": open && position === index });
    }
    assign(this.toggle, { "aria-expanded": open });
    this.body.hidden = !open;
    const rowCount = this.tables[index]?.rows.length ?? 0;
    this.filter.hidden = !open || rowCount < FEWEST_ROWS_TO_FILTER;
    this.draw(PAGE);
  }

  /** A click on the tab of the open table closes it. */
  private addTab(position: number): HTMLElement {
    const choose = () => this.show(position, position !== this.current || !this.open);
    return this.tabs.appendChild(button("", choose, { role: "tab" }));
  }

  /** All but the rows of a model or a method that could have been chosen, and was not. */
  private rowsOf({ rows, models, methods }: Table): Span[][][] {
    const { list, opening, section } = this.session;
    const otherModels = new Set(opening.overview?.sections.map(({ model }) => model));
    otherModels.delete(section?.model ?? null);
    otherModels.delete(null);
    // Only the findings have no models, and the overview keeps them all in view.
    const onOverview = models ? section?.method : undefined;
    const picked = this.session.onOverview ? onOverview : list.method;
    // The method that was picked may be another model's.
    const method = otherModels.size > 0 && !section?.method ? undefined : picked;
    const otherMethods = new Set(method ? opening.methods.filter((name) => name !== method) : []);
    return rows.filter(
      (_, index) =>
        !otherModels.has(models?.[index] ?? null) && !otherMethods.has(methods?.[index] ?? ""),
    );
  }

  private draw(limit: number): void {
    const table = this.tables[this.current];
    if (!table || !this.open) {
      fill(this.body);
      return;
    }
    const needle = this.filter.value;
    const rows = this.rowsOf(table).filter((row) => !needle || matches(row, needle));
    if (rows.length === 0) {
      const words = needle ? "No row matches." : table.unknown || table.empty || "None.";
      fill(this.body, element("p.x-empty", {}, words));
      return;
    }
    fill(this.body, this.tableOf(table.columns, rows.slice(0, limit)));
    if (table.unknown) this.body.prepend(element("p.x-empty", {}, table.unknown));
    if (rows.length > limit) {
      const label = `Show more (${rows.length - limit} left)`;
      this.body.append(
        button(label, () => this.draw(limit + 5 * PAGE), { class: "x-link x-more" }),
      );
    }
  }

  private tableOf(columns: string[], rows: Span[][][]): HTMLElement {
    const table = element("table");
    if (columns.length > 0) {
      const headings = columns.map((name) => element("th", {}, name));
      table.append(element("thead", {}, element("tr", {}, ...headings)));
    }
    const lines = rows.map((row) => {
      const cells = row.map((cell) => element("td", {}, ...spans(this.session, cell)));
      return element("tr", {}, ...cells);
    });
    table.append(element("tbody", {}, ...lines));
    return table;
  }
}
