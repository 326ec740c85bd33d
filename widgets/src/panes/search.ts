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
  /** Counts the searches, so that the answer to an earlier one is dropped. */
  private turn = 0;
  private timer = 0;
  /** Whether the hits are not yet those of what is typed. */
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
      note = this.summary(total);
    } catch (error) {
      if (!wanted()) return;
      note = (error as Error).message;
    }
    this.stale = false;
    this.visited = false;
    this.list.hidden = false;
    const options = this.hits.map(([title, detail], index) => {
      const option = element(
        "div",
        { role: "option", id: `hit-${index}` },
        element("b", {}, title),
        element("span", {}, detail),
      );
      option.addEventListener("click", () => this.visit(index));
      return option;
    });
    fill(this.list, ...options, element("p", {}, note));
    this.activate(0);
  }

  private summary(total: number): string {
    if (total > this.hits.length) return `The first ${this.hits.length} of ${total} matches`;
    const where = this.session.onOverview ? this.session.stepTitle : "this step";
    if (total === 0) return `No matches in ${where}`;
    return total === 1 ? `1 match in ${where}` : `${total} matches in ${where}`;
  }

  /** A position past either end wraps around. */
  private activate(position: number): void {
    const count = this.hits.length;
    this.active = count > 0 ? (position + count) % count : 0;
    this.list.querySelectorAll<HTMLElement>("[role=option]").forEach((option, index) => {
      assign(option, { "aria-selected": index === this.active });
      if (index === this.active)
        this.list.scrollTop = option.offsetTop - this.list.clientHeight / 2;
    });
    assign(this.input, { "aria-activedescendant": `hit-${this.active}` });
  }

  private visit(position: number): void {
    this.activate(position);
    const hit = this.hits[this.active];
    if (!hit) return;
    this.visited = true;
    this.close();
    const [, , node] = hit;
    this.session.go(this.session.place, node);
  }

  private async key(event: KeyboardEvent): Promise<void> {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      this.list.hidden = this.hits.length === 0;
      this.visited = false;
      this.activate(this.active + (event.key === "ArrowDown" ? 1 : -1));
    } else if (event.key === "Enter") {
      if (this.stale) await this.run();
      const direction = event.shiftKey ? -1 : 1;
      this.visit(this.visited ? this.active + direction : this.active);
    }
  }
}
