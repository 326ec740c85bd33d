/** The search box, and its list of matching nodes of the current step. */

import { assign, element, fill } from "../dom";
import type { Hits } from "../protocol";
import type { Session } from "../state/session";

const TYPING_MS = 120;

export class Search {
  readonly input = element("input", {
    type: "search",
    placeholder: "Search op, module, tag",
    "aria-label": "Search nodes",
    "aria-controls": "hits",
    "aria-autocomplete": "list",
    spellcheck: false,
  });
  private readonly list = element("div.x-popup.x-hits", {
    id: "hits",
    role: "listbox",
    hidden: true,
  });
  readonly element = element("div.x-search", {}, this.input, this.list);
  private hits: Hits["hits"] = [];
  private active = 0;
  /** Whether the active hit has been visited, so that Enter goes on to the next. */
  private visited = false;
  private turn = 0;
  private timer = 0;
  private stale = true;

  constructor(private readonly session: Session) {
    this.input.addEventListener("input", () => {
      this.stale = true;
      clearTimeout(this.timer);
      this.timer = setTimeout(() => void this.run(), TYPING_MS);
    });
    this.input.addEventListener("focus", () => void this.run());
    this.input.addEventListener("blur", () => this.close());
    this.input.addEventListener("keydown", (event) => void this.key(event));
    this.list.addEventListener("pointerdown", (event) => event.preventDefault());
  }

  private close(): void {
    this.turn += 1;
    clearTimeout(this.timer);
    this.list.hidden = true;
  }

  private async run(): Promise<void> {
    const { session } = this;
    const query = this.input.value.trim();
    this.close();
    const { turn } = this;
    const wanted = () => turn === this.turn;
    this.hits = [];
    if (!query) return;
    let note: string;
    try {
      const question = { ...session.place, mode: session.mode, method: session.view.method, query };
      const { hits, total } = await session.awaiting(
        session.source.ask("search", question, wanted),
      );
      if (!wanted()) return;
      this.hits = hits;
      note =
        total > hits.length
          ? `The first ${hits.length} of ${total} matches`
          : `${total || "No"} ${total === 1 ? "match" : "matches"} in ${session.onOverview ? session.stepTitle : "this step"}`;
    } catch (error) {
      if (!wanted()) return;
      note = (error as Error).message;
    }
    this.stale = this.visited = this.list.hidden = false;
    const options = this.hits.map(([title, detail], at) => {
      const option = element(
        "div",
        { role: "option", id: `hit-${at}` },
        element("b", {}, title),
        element("span", {}, detail),
      );
      option.addEventListener("click", () => this.visit(at));
      return option;
    });
    fill(this.list, ...options, element("p", {}, note));
    this.activate(0);
  }

  private activate(at: number): void {
    this.active = this.hits.length ? (at + this.hits.length) % this.hits.length : 0;
    this.list.querySelectorAll<HTMLElement>("[role=option]").forEach((option, index) => {
      assign(option, { "aria-selected": index === this.active });
      if (index === this.active)
        this.list.scrollTop = option.offsetTop - this.list.clientHeight / 2;
    });
    assign(this.input, { "aria-activedescendant": `hit-${this.active}` });
  }

  private visit(at: number): void {
    this.activate(at);
    const hit = this.hits[this.active];
    if (!hit) return;
    this.visited = true;
    this.close();
    this.session.go(this.session.place, hit[2]);
  }

  private async key(event: KeyboardEvent): Promise<void> {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      this.list.hidden = !this.hits.length;
      this.visited = false;
      this.activate(this.active + (event.key === "ArrowDown" ? 1 : -1));
    } else if (event.key === "Enter") {
      if (this.stale) await this.run();
      this.visit(this.active + (this.visited ? (event.shiftKey ? -1 : 1) : 0));
    }
  }
}
