/** The overview: what was found, the models to choose from, and a card for each question. */

import { assign, button, element, fill, plural, shape } from "../dom";
import type { Alert, Card, Figures, FixHead, Overview, OverviewSection } from "../protocol";
import type { Session } from "../state/session";
import { copyButton } from "./copy";
import { spans, type Visit } from "./spans";

export function overviewPane(session: Session, overview: Overview): HTMLElement {
  const pane = element(
    "div.x-overview",
    { role: "region", "aria-label": "Overview", tabindex: 0, hidden: true },
    overview.fix ? fixHead(session, overview.fix) : undefined,
    ...overview.alerts.map((alert) => alertLine(session, alert)),
    overview.fix ? codeBlock(overview.fix.code) : undefined,
  );
  if (overview.figures) pane.append(chooser(session, overview.figures));
  const chosen = pane.appendChild(element("div.x-section"));
  if (overview.passes) {
    pane.append(element("div.x-cards.x-whole", {}, cardBox(session, overview.passes, false)));
  }
  if (overview.firstDiff) pane.append(excerpt(session, overview.firstDiff));
  const draw = () => {
    if (session.section) fill(chosen, ...sectionParts(session, session.section));
  };
  draw();
  session.on("section", draw);
  session.on("place", () => {
    pane.hidden = !session.onOverview;
  });
  return pane;
}

function fixHead(session: Session, head: FixHead): HTMLElement {
  const showDiff: Visit = (step) => step !== undefined && session.goToDiff(step);
  const links = head.links.map(([label, step]) =>
    element("p", {}, `${label}: `, ...spans(session, [step], showDiff)),
  );
  const figures = element(
    "div.x-fix-figures",
    {},
    changesTable(head.changes, head.outcomes),
    element("p.x-muted", {}, head.note),
    ...links,
  );
  const search = head.search ? cardBox(session, head.search, false) : undefined;
  const message = element("p.x-message", {}, element("b", {}, head.sentence), " ", head.detail);
  return element("div.x-fix", {}, message, figures, search);
}

function codeBlock(code: string): HTMLElement {
  return element(
    "section.x-paste",
    { "aria-label": "Code" },
    copyButton("Copy the code", async () => code, undefined, "fix.py"),
    element("pre", { tabindex: 0 }, code),
  );
}

function alertLine(session: Session, alert: Alert): HTMLElement {
  const { severity, sentence, detail, where, rest } = alert;
  const showRest = () => {
    line.closest<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
    line.replaceWith(...rest.map((other) => alertLine(session, other)));
  };
  const links =
    rest.length > 0 ? [button("Show all", showRest, { class: "x-link" })] : spans(session, [where]);
  const line = element(
    "div.x-alert",
    { "data-style": severity },
    element(`span.x-mark.x-${severity}`, { role: "img", "aria-label": severity }),
    element("p", {}, element("b", {}, ...spans(session, [sentence])), " ", detail),
    element("span", {}, ...links),
  );
  return line;
}

function excerpt(session: Session, { title, lines }: NonNullable<Overview["firstDiff"]>) {
  const rows = lines.map((line) => element("div.x-line", { "data-sign": line.charAt(0) }, line));
  return element(
    "section.x-excerpt",
    { "aria-label": "The first diff" },
    element("p", {}, ...spans(session, [title])),
    element("div", {}, ...rows),
  );
}

function figuresTable(columns: string[], rows: HTMLElement[]): HTMLElement {
  const headings = columns.map((name) => element("th", {}, name));
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element("table", {}, head, element("tbody", {}, ...rows));
}

function changesTable({ columns, rows }: Figures, outcomes: FixHead["outcomes"] = []) {
  const lines = rows.map((row, index) => {
    const cells = row.map((text) => element("td", {}, text));
    return element("tr", { "data-outcome": outcomes[index] ?? undefined }, ...cells);
  });
  const attributes = { role: "region", "aria-label": "Changes" };
  return element("div.x-figures", attributes, figuresTable(columns, lines));
}

/** The figures of each model and method. Its rows are radio buttons. */
function chooser(session: Session, figures: Figures): HTMLElement {
  const radios: HTMLInputElement[] = [];
  const rows = figures.rows.map(([name, ...numbers], index) => {
    const radio = element("input", { type: "radio", name: "section" });
    radios.push(radio);
    const row = element(
      "tr",
      {},
      element("td", {}, element("label", {}, radio, name)),
      ...numbers.map((number) => element("td", {}, number)),
    );
    // The arrow keys click the next radio button too.
    row.addEventListener("click", () => {
      session.showSection(index);
      radio.focus({ preventScroll: true });
    });
    return row;
  });
  const check = () => {
    const radio = radios[session.sectionIndex];
    if (radio) radio.checked = true;
  };
  check();
  session.on("section", check);
  return element(
    "div.x-figures",
    { role: "radiogroup", "aria-label": "Models" },
    figuresTable(figures.columns, rows),
  );
}

function sectionParts(session: Session, section: OverviewSection): HTMLElement[] {
  const cards = section.cards.map((card) => cardBox(session, card, card.topic in section.worst));
  const grid = element("div.x-cards", {}, ...cards);
  if (section.changes) return [changesTable(section.changes), grid];
  if (section.stages.length === 0) return [grid];
  const stages = section.stages.map(([name, outcome]) => {
    const link = element("b", {}, ...spans(session, [name]));
    return element("li", {}, link, " ", element("span.x-muted", {}, outcome));
  });
  return [element("ol.x-stages", { "aria-label": "Stages" }, ...stages), grid];
}

function cardBox(session: Session, card: Card, hasOverlay: boolean): HTMLElement {
  const visit: Visit = (step, node) => {
    if (card.side && step !== undefined) session.goToSide(step, node);
    else session.showOverlay(card.topic, step, node);
  };
  const { title } = card;
  const heading = element("div.x-heading", {}, element("h3", {}, title));
  if (hasOverlay) heading.append(button("Show on the graph", () => visit(), { class: "x-link" }));
  const answer = element("p", {}, card.caption);
  if (card.headline) answer.prepend(element("b", {}, card.headline), " ");
  const box = element(
    // In a comparison each card keeps its place, so that A stays beside B.
    card.headline || card.side ? "section.x-card" : "section.x-card.x-unknown",
    { "aria-label": title, "data-topic": card.topic },
    heading,
    answer,
  );
  if (card.chart) box.append(chartPicture(card.chart, visit));
  if (card.rows.length > 0) box.append(...cardRows(session, card, visit));
  if (card.note) box.append(element("p", {}, card.note));
  if (card.hint) box.append(element("p.x-improve", {}, card.hint));
  return box;
}

/** The first rows, and a button that unfolds the rest. */
function cardRows(session: Session, card: Card, visit: Visit): HTMLElement[] {
  const body = element("tbody");
  const more = button("", () => draw(body.children.length === card.shown), {
    class: "x-link x-more-rows",
  });
  const draw = (isOpen: boolean) => {
    const rows = isOpen ? card.rows : card.rows.slice(0, card.shown);
    fill(body, ...rows.map((row) => cardRow(session, row, visit)));
    const rest = plural(card.rows.length - card.shown, card.shown > 0 ? "more row" : "row");
    more.textContent = isOpen ? "Show fewer rows" : `Show ${rest}`;
    assign(more, { "aria-expanded": isOpen });
  };
  draw(false);
  const table = element("div.x-card-rows", {}, element("table", {}, body));
  return card.rows.length > card.shown ? [table, more] : [table];
}

function cardRow(session: Session, row: Card["rows"][number], visit: Visit): HTMLElement {
  const [texts, share, hot] = row;
  const cells = texts.map((text) => element("td", {}, ...spans(session, [text], visit)));
  if (share !== null) {
    const bar = element("i", { style: `width: ${100 * share}%` });
    cells.splice(1, 0, element("td.x-bar", {}, bar));
  }
  return element("tr", { "data-hot": hot }, ...cells);
}

function chartPicture(chart: NonNullable<Card["chart"]>, visit: Visit): SVGElement {
  const picture = shape("svg");
  // The markup is the painter's own, in which the user's text is escaped.
  picture.innerHTML = chart.svg;
  assign(picture, { role: "img", "aria-label": chart.name, height: chart.height });
  picture.addEventListener("click", ({ target }) => {
    const link = chart.links[Number((target as SVGElement).dataset.link)];
    if (typeof link === "object") visit(link.step, link.node);
  });
  return picture;
}
