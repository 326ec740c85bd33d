/** The overview: what was found, the stages, and a card for each question. */

import { assign, button, element, shape } from "../dom";
import type { Card, Overview, Span } from "../protocol";
import type { Session } from "../state/session";
import { spans, type Visit } from "./spans";

export function overviewPane(session: Session, { alerts, stages, cards }: Overview): HTMLElement {
  const text = (span: Span) => spans(session, [span]);
  const found = alerts.map(([severity, sentence, detail, where]) =>
    element(
      "div.x-alert",
      { "data-style": severity },
      element(`span.x-mark.x-${severity}`, { role: "img", "aria-label": severity }),
      element("p", {}, element("b", {}, ...text(sentence)), " ", detail),
      element("span", {}, ...text(where)),
    ),
  );
  const passed = stages.map(([name, outcome]) =>
    element("li", {}, element("b", {}, ...text(name)), " ", element("span.x-muted", {}, outcome)),
  );
  const made = element(
    "div.x-overview",
    { role: "region", "aria-label": "Overview", tabindex: 0, hidden: true },
    ...found,
    passed.length > 0 && element("ol.x-stages", { "aria-label": "Stages" }, ...passed),
    element("div.x-cards", {}, ...cards.map((each) => card(session, each))),
  );
  session.on("place", () => Object.assign(made, { hidden: !session.onOverview }));
  return made;
}

function card(session: Session, { topic, side, headline, caption, chart, rows, note }: Card) {
  const visit: Visit = (step, node) => session.showOverlay(topic, step, node);
  const title = side ? `${topic} of ${side}` : topic;
  const lines = rows.map(([cells, share, hot]) => {
    const [first, ...others] = cells.map((cell) =>
      element("td", {}, ...spans(session, [cell], visit)),
    );
    const bar = share !== null && element("i", { style: `width: ${100 * share}%` });
    return element(
      "tr",
      { "data-hot": hot },
      first,
      bar && element("td.x-bar", {}, bar),
      ...others,
    );
  });
  const drawable = topic in (session.opening.overview?.measured ?? {});
  return element(
    headline ? "section.x-card" : "section.x-card.x-unknown",
    { "aria-label": title, "data-topic": topic },
    element(
      "div.x-heading",
      {},
      element("h3", {}, title),
      drawable && button("Show on the graph", () => visit(), { class: "x-link" }),
    ),
    element("p", {}, headline && element("b", {}, headline), " ", caption),
    chart && drawn(chart, visit),
    lines.length > 0 && element("table", {}, element("tbody", {}, ...lines)),
    note && element("p", {}, note),
  );
}

function drawn({ name, height, svg, links }: NonNullable<Card["chart"]>, visit: Visit): SVGElement {
  // The markup is the painter's own, in which the user's text is escaped.
  const made = Object.assign(shape("svg"), { innerHTML: svg });
  assign(made, { role: "img", "aria-label": name, height });
  made.addEventListener("click", ({ target }) => {
    const link = links[Number((target as SVGElement).dataset.link)];
    if (typeof link === "object") visit(link.step, link.node);
  });
  return made;
}
