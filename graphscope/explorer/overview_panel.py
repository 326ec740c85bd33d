"""The overview as the browser shows it, with its links."""

from graphscope.analysis.reports.overview import markdown
from graphscope.analysis.reports.parts import Card, Overview
from graphscope.drawing.svg import charts
from graphscope.drawing.svg.overview import paint_overview
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, clipped
from graphscope.explorer.tables import cell_span


def overview_panel(content: Content, shown: Overview) -> Json:
    alerts = [
        (severity, cell_span(sentence), clipped(detail), cell_span(where))
        for severity, sentence, detail, where in shown.alerts
    ]
    return {
        "title": shown.title,
        "facts": shown.facts,
        "alerts": alerts,
        "stages": [(cell_span(cell), outcome) for cell, outcome in shown.stages],
        "cards": list(map(_card, shown.cards)),
        "measured": {topic: overlay.step for topic, overlay in content.overlays.items()},
        "worst": {topic: overlay.worst for topic, overlay in content.overlays.items()},
        "markdown": markdown(shown),
        "svg": paint_overview(shown),
    }


def _card(card: Card) -> Json:
    side = {"A": "before", "B": "after"}.get(card.side)
    chart = card.chart and {
        "name": card.chart.name,
        "height": charts.height(card.chart),
        "svg": charts.paint_chart(card.chart, links=True),
        "links": [cell_span(mark.about._replace(text="·"), side) for mark in card.chart.marks],
    }
    return {
        "topic": card.topic,
        "side": card.side,
        "headline": card.headline,
        "caption": card.caption,
        "chart": chart,
        "rows": [([cell_span(c, side) for c in cells], *bar) for cells, *bar in card.rows],
        "note": card.note,
    }
