"""Paints a plot of points with two labelled axes. As in a chart, widths are in percent."""

from itertools import pairwise

from graphscope.analysis.reports.parts import Plot, Point
from graphscope.drawing.scene.text import xml
from graphscope.drawing.svg.markup import tooltip

_ABOVE, _INNER_HEIGHT, _BELOW = 28, 128, 38
HEIGHT = _ABOVE + _INNER_HEIGHT + _BELOW
_LABELS_END, _AXIS = 10, 12
_FIRST, _LAST = 16, 96
"""From the left, in percent: the end of the labels, the upright axis, and the range of points."""


def paint_plot(plot: Plot) -> str:
    """The content of an `svg`."""
    base = _ABOVE + _INNER_HEIGHT
    parts = [f'<text y="12" class="g-p">{xml(plot.up_label)}</text>']
    for tick in plot.up:
        y = _y(tick.share)
        parts.append(_across_at(y, "g-rule"))
        place = f'x="{_LABELS_END}%" y="{y}" dy="4"'
        parts.append(f'<text {place} class="g-p g-end">{xml(tick.label)}</text>')
    for tick in plot.across:
        x = _x(tick.share)
        parts.append(f'<line x1="{x}" x2="{x}" y1="{base}" y2="{base + 4}" class="g-rule"/>')
        parts.append(f'<text x="{x}" y="{base + 17}" class="g-p g-mid">{xml(tick.label)}</text>')
    place = f'x="{_x(0.5)}" y="{base + 34}"'
    parts.append(f'<text {place} class="g-p g-mid">{xml(plot.across_label)}</text>')
    if plot.target:
        y = _y(plot.target.share)
        parts.append(_across_at(y, "g-goal"))
        place = f'x="{_FIRST + 3}%" y="{y}" dy="-5"'
        parts.append(f'<text {place} class="g-p g-added g-over">{xml(plot.target.label)}</text>')
    for start, end in pairwise(point for point in plot.points if not point.is_confirmed):
        ends = f'x1="{_x(start.x)}" y1="{_y(start.y)}" x2="{_x(end.x)}" y2="{_y(end.y)}"'
        parts.append(f'<line {ends} class="g-trend"/>')
    # A trial and its confirmation may be in one place, so the smaller mark lies on the larger.
    parts += map(_point, sorted(plot.points, key=lambda point: not point.is_confirmed))
    return "".join(parts)


def _x(share: float) -> str:
    return f"{_FIRST + (_LAST - _FIRST) * share:.2f}%"


def _y(share: float) -> str:
    return f"{_ABOVE + _INNER_HEIGHT * (1 - share):.1f}"


def _across_at(y: str, classes: str) -> str:
    return f'<line x1="{_AXIS}%" x2="100%" y1="{y}" y2="{y}" class="{classes}"/>'


def _point(point: Point) -> str:
    look = 'r="8.5" class="g-ring"' if point.is_confirmed else 'r="4.5" class="g-cool g-parted"'
    return f'<circle cx="{_x(point.x)}" cy="{_y(point.y)}" {look}>{tooltip(*point.about)}</circle>'
