"""Paints the charts of an overview. Across, all is in percent, so that a chart fits any width."""

from itertools import pairwise

from graphscope.analysis.reports.parts import Chart
from graphscope.drawing.scene.text import short, xml
from graphscope.drawing.svg.markup import tooltip

_STRIP, _PLOT, _ABOVE, _BELOW = 18, 110, 14, 18


def height(chart: Chart) -> int:
    return _ABOVE + _PLOT + _BELOW if chart.up else _STRIP


def paint_chart(chart: Chart, *, links: bool) -> str:
    """The content of an `svg`. With `links`, each mark has its position as `data-link`."""
    top, tall = (_ABOVE, _PLOT) if chart.up else (0, _STRIP)
    plain = "g-soft" if chart.up else "g-cool"
    parted = " g-parted" * (len(chart.marks) <= 80)

    def across(x: float) -> str:
        return f"{100 * x:.2f}%"

    def up(y: float) -> str:
        return f"{top + tall * (1 - y):.1f}"

    parts = [f'<line x2="100%" y1="{up(y)}" y2="{up(y)}" class="g-rule"/>' for y, _ in chart.up]
    for at, (x, y, w, h, hot, about) in enumerate(chart.marks):
        h = max(h, 1 / tall)
        place = f'x="{across(x)}" y="{up(y + h)}" width="{across(max(w, 0.001))}"'
        shape = f'<rect {place} height="{tall * h:.1f}" class="{"g-hot" if hot else plain}{parted}"'
        parts.append(
            f'{shape} data-link="{at}">{tooltip(about.text)}</rect>' if links else shape + "/>"
        )
    parts += [
        f'<line x1="{across(a)}" y1="{up(b)}" x2="{across(c)}" y2="{up(d)}" class="g-trend"/>'
        for (a, b), (c, d) in pairwise(chart.line)
    ]
    for y, label in chart.up:
        if y:
            parts.append(f'<text y="{up(y)}" dy="-3" class="g-p g-over">{xml(label)}</text>')
    for x, label in chart.across:
        place, end = f'x="{across(x)}" y="{top + tall + 14}"', " g-end" * bool(x)
        parts.append(f'<text {place} class="g-p{end}">{xml(short(label, 26))}</text>')
    return "".join(parts)
