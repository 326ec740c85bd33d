/** The tabs below the picture: findings, delegates, what was not delegated, constants. */

import { assign, button, element, fill, iconButton } from "../dom";
import type { Span, Table } from "../protocol";
import type { Session } from "../state/session";
import { spans } from "./spans";

const PAGE = 100;

function textOf(spans: Span[]): string {
  return spans
    .map((span) => (typeof span === "string" ? span : span.more ? textOf(span.more) : span.text))
    .join(" ")
    .toLowerCase();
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

  constructor(private readonly session: Session) {
    const { findings } = session.opening;
    this.tables = findings ? [findings] : [];
    this.open = !findings || findings.rows.length > 0;
    this.filter.addEventListener("input", () => this.draw(PAGE));
    session.on("steps", () => this.show(this.current, this.open));
    let [onOverview, wasOpen] = [false, false];
    // The overview needs the room, and says the same in short.
    session.on("place", () => {
      if (onOverview === session.onOverview) return;
      onOverview = session.onOverview;
      const open = !onOverview && (wasOpen || this.open);
      wasOpen = this.open;
      this.show(this.current, open);
    });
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

  private show(index: number, open: boolean): void {
    if (index !== this.current) this.filter.value = "";
    this.current = index;
    this.open = open;
    this.tables.forEach((table, at) => {
      const choose = () => this.show(at, at !== this.current || !this.open);
      const tab =
        this.tabs.children[at] ?? this.tabs.appendChild(button("", choose, { role: "tab" }));
      tab.textContent = `${table.title} ${this.rowsOf(table).length}`;
      assign(tab, { "aria-selected": open && at === index });
    });
    assign(this.toggle, { "aria-expanded": open });
    this.body.hidden = !open;
    this.filter.hidden = !open || (this.tables[index]?.rows.length ?? 0) < 6;
    this.draw(PAGE);
  }

  /** Those of the chosen method. */
  private rowsOf({ rows, methods }: Table): Span[][][] {
    const { method } = this.session.list;
    return method && methods ? rows.filter((_, at) => (methods[at] ?? method) === method) : rows;
  }

  private draw(limit: number): void {
    const table = this.tables[this.current];
    if (!table || !this.open) {
      fill(this.body);
      return;
    }
    const needle = this.filter.value.toLowerCase();
    const rows = this.rowsOf(table).filter((row) => !needle || textOf(row.flat()).includes(needle));
    const line = (row: Span[][]) =>
      element("tr", {}, ...row.map((cell) => element("td", {}, ...spans(this.session, cell))));
    const head = element("tr", {}, ...table.columns.map((name) => element("th", {}, name)));
    const rest = rows.length - limit;
    fill(
      this.body,
      rows.length
        ? element(
            "table",
            {},
            table.columns.length > 0 && element("thead", {}, head),
            element("tbody", {}, ...rows.slice(0, limit).map(line)),
          )
        : element("p.x-empty", {}, needle ? "No row matches." : (table.empty ?? "None.")),
      rest > 0 &&
        button(`Show more (${rest} left)`, () => this.draw(limit + 5 * PAGE), {
          class: "x-link x-more",
        }),
    );
  }
}
