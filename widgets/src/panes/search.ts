/**
 * The search box, and its list of matching nodes: of the step on show, of a model's stages, or
 * those that a pasted log of the runtime is about.
 */

import { assign, button, element, fill, plural } from "../dom";
import type { Hits, LoggedNode, Place, Question, Selection } from "../protocol";
import type { Session } from "../state/session";

const TYPING_MS = 120;
/** Every line that the runtime logs has a colon or several words. */
const MAY_BE_LOG = /[:\s]/;

/** One graph that is searched. */
interface Scope {
  place: Place;
  question: Omit<Question<"search">, "query">;
  /** The step's name, unless it is the step on show. */
  label?: string;
}

interface Match {
  title: string;
  path: string;
  node: Selection;
  scope: Pick<Scope, "place" | "label">;
  isExact: boolean;
}

/** The overview has no step, so there each stage of its model is searched, the result first. */
function scopesOf(session: Session): Scope[] {
  const { place, mode, view, section, opening } = session;
  if (!session.onOverview) return [{ place, question: { ...place, mode, method: view.method } }];
  const outermost = [...opening.steps.keys()].filter(
    (step) => opening.steps[step]?.parent === undefined,
  );
  const stages = section?.steps.length ? section.steps : outermost;
  const method = section?.method ?? undefined;
  return stages.toReversed().map((step) => ({
    place: { step },
    question: { step, mode: "after", method },
    label: opening.steps[step]?.label,
  }));
}

function matchesIn(scope: Scope, { hits, exact }: Hits): Match[] {
  return hits.map(([title, path, node], index) => ({
    title,
    path,
    node,
    scope,
    isExact: index < exact,
  }));
}

function loggedMatch({ title, path, step, label }: LoggedNode): Match {
  return { title, path, node: { after: path }, scope: { place: { step }, label }, isExact: true };
}

function identity({ scope, node }: Match): string {
  return JSON.stringify([scope.place, node.before, node.after]);
}

export class Search {
  readonly input = element("input", {
    type: "search",
    placeholder: "Search op, module, tag",
    title: "Search by op, module or tag, or paste a log of ExecuTorch's runtime",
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
  private scopes: Scope[] = [];
  private matches: Match[] = [];
  private options: HTMLElement[] = [];
  /** How many matches there are. At first only some of them are listed. */
  private total = 0;
  private active = 0;
  /** Whether the active match has been visited, so that Enter goes on to the next. */
  private visited = false;
  /** Counts the searches, so that the answer to an earlier one is dropped. */
  private turn = 0;
  private timer = 0;
  /** Whether the matches are not yet those of what is typed. */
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
    this.close();
    this.matches = [];
    this.total = 0;
    this.scopes = scopesOf(this.session);
    if (this.input.value.trim() === "" || !(await this.find(false))) return;
    this.stale = false;
    this.visited = false;
    this.activate(0);
  }

  /** Lists the matches that were left out, after those that the user has seen. */
  private async listAll(): Promise<void> {
    if (await this.find(true)) this.activate(this.active);
  }

  /** Adds to the list. False if the user has moved on meanwhile. */
  private async find(all: boolean): Promise<boolean> {
    const { session, scopes, turn } = this;
    const wanted = () => turn === this.turn;
    const query = this.input.value.trim();
    const ask = async (scope: Scope) => {
      const hits = await session.source.ask("search", { ...scope.question, query, all }, wanted);
      return { total: hits.total, matches: matchesIn(scope, hits) };
    };
    try {
      const logged = MAY_BE_LOG.test(query)
        ? await session.awaiting(session.source.ask("locate", { log: query }, wanted))
        : [];
      if (!wanted()) return false;
      if (logged.length > 0) {
        this.showLogged(logged);
        return true;
      }
      const answers = await session.awaiting(Promise.all(scopes.map(ask)));
      if (!wanted()) return false;
      const listed = new Set(this.matches.map(identity));
      const found = answers.flatMap(({ matches }) => matches);
      const fresh = found.filter((match) => !listed.has(identity(match)));
      fresh.sort((a, b) => Number(b.isExact) - Number(a.isExact));
      this.matches = [...this.matches, ...fresh];
      this.total = answers.reduce((sum, { total }) => sum + total, 0);
      this.show(this.summary());
    } catch (error) {
      if (!wanted()) return false;
      this.show(element("p", {}, (error as Error).message));
    }
    return true;
  }

  private showLogged(nodes: LoggedNode[]): void {
    this.matches = nodes.map(loggedMatch);
    this.total = nodes.length;
    this.show(element("p", {}, `The runtime's log is about ${plural(nodes.length, "node")}`));
  }

  private show(note: HTMLElement): void {
    this.options = this.matches.map(({ title, path, scope }, index) => {
      const option = element(
        "div",
        { role: "option", id: `hit-${index}`, "aria-selected": false },
        element("b", {}, title),
        element("span", {}, path),
        scope.label === undefined ? undefined : element("small", {}, `in ${scope.label}`),
      );
      option.addEventListener("click", () => this.visit(index));
      return option;
    });
    // There may be more of them than a call takes arguments.
    const options = document.createDocumentFragment();
    for (const option of this.options) options.append(option);
    fill(this.list, options, note);
    this.list.hidden = false;
  }

  private summary(): HTMLElement {
    const { total, matches, scopes } = this;
    let where = scopes[0]?.label ?? "this step";
    if (scopes.length > 1) {
      where = `the ${scopes.length} stages of ${this.session.section?.name || "this model"}`;
    }
    const counted = total === 1 ? "1 match" : `${total.toLocaleString("en")} matches`;
    if (total === 0) return element("p", {}, `No matches in ${where}`);
    if (total === matches.length) return element("p", {}, `${counted} in ${where}`);
    const more = button("Show all", () => void this.listAll(), { class: "x-link", tabindex: -1 });
    return element("p", {}, `The first ${matches.length} of ${counted} in ${where}. `, more);
  }

  /** A position past either end wraps around. */
  private activate(position: number): void {
    const count = this.matches.length;
    this.options[this.active]?.setAttribute("aria-selected", "false");
    this.active = count > 0 ? (position + count) % count : 0;
    const option = this.options[this.active];
    if (option) {
      assign(option, { "aria-selected": true });
      this.list.scrollTop = option.offsetTop - this.list.clientHeight / 2;
    }
    assign(this.input, { "aria-activedescendant": option?.id });
  }

  private visit(position: number): void {
    this.activate(position);
    const match = this.matches[this.active];
    if (!match) return;
    this.visited = true;
    this.close();
    this.session.go(match.scope.place, match.node);
  }

  /** The position that is so far from the active one. Going past an end lists all the matches. */
  private async stepped(by: number): Promise<number> {
    const position = this.active + by;
    const isListed = position >= 0 && position < this.matches.length;
    if (!isListed && this.matches.length < this.total) await this.listAll();
    return position;
  }

  private async key(event: KeyboardEvent): Promise<void> {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      this.list.hidden = this.matches.length === 0;
      this.visited = false;
      this.activate(await this.stepped(event.key === "ArrowDown" ? 1 : -1));
    } else if (event.key === "Enter") {
      if (this.stale) await this.run();
      const direction = event.shiftKey ? -1 : 1;
      this.visit(await this.stepped(this.visited ? direction : 0));
    }
  }
}
