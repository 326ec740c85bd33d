"""The overview as the browser shows it, with its links."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from graphscope.analysis.reports.markdown import markdown
from graphscope.analysis.reports.overlays import TOPICS
from graphscope.analysis.reports.parts import (
    Alert,
    Card,
    Chart,
    Excerpt,
    FixHead,
    Overview,
    Plot,
    Section,
)
from graphscope.analysis.reports.tables import Cell, Table
from graphscope.drawing.svg import charts
from graphscope.drawing.svg.overview import paint_overview
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, Span, clipped
from graphscope.explorer.tables import cell_span


def overview_panel(content: Content, overview: Overview) -> Json:
    return {
        "title": overview.title,
        "facts": overview.facts,
        "fix": _fix_head(content, overview.fix) if overview.fix else None,
        "alerts": [_alert(alert) for alert in overview.alerts],
        "firstDiff": _excerpt(overview.first_diff) if overview.first_diff else None,
        "figures": _figures(overview.figures) if overview.figures else None,
        "sections": [_section(content, section) for section in overview.sections],
        "passes": _card(content, overview.passes) if overview.passes else None,
        "measured": _measured_steps(content),
        "markdown": markdown(overview),
        "svg": paint_overview(overview),
    }


def _fix_head(content: Content, head: FixHead) -> Json:
    return {
        "sentence": head.sentence,
        "detail": head.detail,
        "changes": _figures(head.table),
        "outcomes": [change.outcome for change in head.changes],
        "note": head.note,
        "links": [(label, cell_span(step)) for label, step in head.links],
        "code": head.code,
        # Each point tells of itself on hover, so the rows stay folded.
        "search": _card(content, replace(head.search, shown=0)) if head.search else None,
    }


def _alert(alert: Alert) -> Json:
    return {
        "severity": alert.severity,
        "sentence": cell_span(alert.sentence),
        "detail": clipped(alert.detail),
        "where": cell_span(alert.where),
        "rest": [_alert(other) for other in alert.rest],
    }


def _excerpt(excerpt: Excerpt) -> Json:
    return {"title": cell_span(excerpt.title), "lines": [clipped(line) for line in excerpt.lines]}


def _figures(table: Table) -> Json:
    rows = [[cell.text for cell in row.cells] for row in table.rows]
    return {"columns": table.columns, "rows": rows}


def _measured_steps(content: Content) -> dict[str, list[int]]:
    steps = defaultdict(list)
    for index, by_topic in content.overlays.items():
        for topic in by_topic:
            steps[topic].append(index)
    return {topic: steps[topic] for topic in TOPICS if topic in steps}


def _section(content: Content, section: Section) -> Json:
    worst = {topic: {"step": node.step, "path": node.path} for topic, node in section.worst.items()}
    return {
        "name": section.name,
        "model": section.model,
        "method": section.method,
        "steps": section.steps,
        "stages": [(cell_span(name), outcome) for name, outcome in section.stages],
        "changes": _figures(section.changes) if section.changes else None,
        "cards": [_card(content, card) for card in section.cards],
        "worst": worst,
    }


def _card(content: Content, card: Card) -> Json:
    def span(cell: Cell) -> Span:
        """A step that one side lacks shows its own edit, and so has the result as its After."""
        if card.side is None:
            return cell_span(cell)
        return cell_span(cell, "after" if cell.step in content.one_sided else card.side.graph)

    rows = []
    for row in card.rows:
        cells = [span(cell) for cell in row.cells]
        rows.append((cells, row.share, row.hot))
    return {
        "topic": card.topic,
        "title": card.title,
        "side": card.side.name if card.side else "",
        "headline": card.headline,
        "caption": card.caption,
        "chart": _chart(card.chart, span) if card.chart else None,
        "rows": rows,
        "shown": len(card.first_rows),
        "note": card.note,
        "hint": card.hint,
    }


def _chart(chart: Chart | Plot, span: Callable[[Cell], Span]) -> Json:
    marks = chart.marks if isinstance(chart, Chart) else ()
    return {
        "name": chart.name,
        "height": charts.height(chart),
        "svg": charts.paint_chart(chart, links=True),
        # A mark's words are in its tooltip already.
        "links": [span(mark.about._replace(text="·")) for mark in marks],
    }
