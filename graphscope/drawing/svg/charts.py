"""Paints the charts of an overview. Widths are in percent, so that a chart fits any card."""

from itertools import pairwise

from graphscope.analysis.reports.parts import Chart, Mark, Plot
from graphscope.drawing.scene.text import xml
from graphscope.drawing.svg import plots
from graphscope.drawing.svg.markup import tooltip

_STRIP_HEIGHT = 18
_PLOT_HEIGHT = 110
_ABOVE_PLOT = 14
_BELOW_PLOT = 18
_MOST_OUTLINED_MARKS = 80


def height(chart: Chart | Plot) -> int:
    if isinstance(chart, Plot):
        return plots.HEIGHT
    return _ABOVE_PLOT + _PLOT_HEIGHT + _BELOW_PLOT if chart.up else _STRIP_HEIGHT


def paint_chart(chart: Chart | Plot, *, links: bool) -> str:
    """The content of an `svg`. With `links`, each mark has its position as `data-link`."""
    if isinstance(chart, Plot):
        return plots.paint_plot(chart)
    top = _ABOVE_PLOT if chart.up else 0
    plot_height = _PLOT_HEIGHT if chart.up else _STRIP_HEIGHT

    def x_of(share: float) -> str:
        return f"{100 * share:.2f}%"

    def y_of(share: float) -> str:
        return f"{top + plot_height * (1 - share):.1f}"

    parts = []
    for tick in chart.up:
        y = y_of(tick.share)
        parts.append(f'<line x2="100%" y1="{y}" y2="{y}" class="g-rule"/>')
    for position, mark in enumerate(chart.marks):
        # However small it is, a mark stays visible.
        mark_height = max(mark.height, 1 / plot_height)
        mark_width = max(mark.width, 0.001)
        place = f'x="{x_of(mark.x)}" y="{y_of(mark.y + mark_height)}"'
        size = f'width="{x_of(mark_width)}" height="{plot_height * mark_height:.1f}"'
        attributes = f'{place} {size} class="{_classes(chart, mark)}"'
        if links:
            about = tooltip(mark.about.text)
            parts.append(f'<rect {attributes} data-link="{position}">{about}</rect>')
        else:
            parts.append(f"<rect {attributes}/>")
    for (x1, y1), (x2, y2) in pairwise(chart.line):
        ends = f'x1="{x_of(x1)}" y1="{y_of(y1)}" x2="{x_of(x2)}" y2="{y_of(y2)}"'
        parts.append(f'<line {ends} class="g-trend"/>')
    for tick in chart.up:
        if tick.share > 0:
            y = y_of(tick.share)
            parts.append(f'<text y="{y}" dy="-3" class="g-p g-over">{xml(tick.label)}</text>')
    for tick in chart.across:
        place = f'x="{x_of(tick.share)}" y="{top + plot_height + 14}"'
        classes = "g-p g-end" if tick.share > 0 else "g-p"
        parts.append(f'<text {place} class="{classes}">{xml(tick.label)}</text>')
    return "".join(parts)


def _classes(chart: Chart, mark: Mark) -> str:
    classes = "g-soft" if chart.up else "g-cool"
    if mark.hot:
        classes = "g-hot"
    if len(chart.marks) <= _MOST_OUTLINED_MARKS:
        classes += " g-parted"
    return classes
