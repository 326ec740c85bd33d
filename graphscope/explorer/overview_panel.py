"""The overview as the browser shows it, with its links."""

from collections import defaultdict

from graphscope.analysis.reports.markdown import markdown
from graphscope.analysis.reports.overlays import TOPICS
from graphscope.analysis.reports.parts import Card, Chart, Overview, Section
from graphscope.analysis.reports.tables import Table
from graphscope.drawing.svg import charts
from graphscope.drawing.svg.overview import paint_overview
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, clipped
from graphscope.explorer.tables import cell_span

_SIDES = {"A": "before", "B": "after"}
"""In a comparison, each step leads from A's graph to B's."""


def overview_panel(content: Content, overview: Overview) -> Json:
    alerts = [
        (severity, cell_span(sentence), clipped(detail), cell_span(where))
        for severity, sentence, detail, where in overview.alerts
    ]
    return {
        "title": overview.title,
        "facts": overview.facts,
        "alerts": alerts,
        "figures": _figures(overview.figures) if overview.figures else None,
        "sections": [_section(section) for section in overview.sections],
        "measured": _measured_steps(content),
        "markdown": markdown(overview),
        "svg": paint_overview(overview),
    }


def _figures(table: Table) -> Json:
    rows = [[cell.text for cell in row.cells] for row in table.rows]
    return {"columns": table.columns, "rows": rows}


def _measured_steps(content: Content) -> dict[str, list[int]]:
    steps = defaultdict(list)
    for index, by_topic in content.overlays.items():
        for topic in by_topic:
            steps[topic].append(index)
    return {topic: steps[topic] for topic in TOPICS if topic in steps}


def _section(section: Section) -> Json:
    worst = {topic: {"step": node.step, "path": node.path} for topic, node in section.worst.items()}
    return {
        "name": section.name,
        "model": section.model,
        "method": section.method,
        "steps": section.steps,
        "stages": [(cell_span(name), outcome) for name, outcome in section.stages],
        "cards": [_card(card) for card in section.cards],
        "worst": worst,
    }


def _card(card: Card) -> Json:
    side = _SIDES.get(card.side)
    rows = []
    for row in card.rows:
        cells = [cell_span(cell, side) for cell in row.cells]
        rows.append((cells, row.share, row.hot))
    return {
        "topic": card.topic,
        "side": card.side,
        "headline": card.headline,
        "caption": card.caption,
        "chart": _chart(card.chart, side) if card.chart else None,
        "rows": rows,
        "note": card.note,
    }


def _chart(chart: Chart, side: str | None) -> Json:
    return {
        "name": chart.name,
        "height": charts.height(chart),
        "svg": charts.paint_chart(chart, links=True),
        # A mark's words are in its tooltip already.
        "links": [cell_span(mark.about._replace(text="·"), side) for mark in chart.marks],
    }
