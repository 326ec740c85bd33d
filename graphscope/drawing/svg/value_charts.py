"""Paints the inspector's charts of a node's values. The explorer's styles give the colours."""

import math
from collections.abc import Sequence

from graphscope.drawing.svg.markup import tooltip
from graphscope.model.node_values import Channels, Histogram

_HEIGHT = 100
_LEAST_BAR = 3


def paint_histogram(histogram: Histogram, tips: Sequence[str]) -> str:
    """An area for before and a line for after. `tips` has a text for each bin.

    A height is the square root of a share, so that a ReLU's zeros do not flatten all the rest.
    """
    sides = {"before": _roots(histogram.before), "after": _roots(histogram.after)}
    tallest = max(*sides["before"], *sides["after"])
    parts = []
    for side, roots in sides.items():
        if roots:
            steps = "".join(f"V{_top(root / tallest)}h1" for root in roots)
            parts.append(f'<path class="x-of-{side}" d="M0 {_HEIGHT}{steps}V{_HEIGHT}"/>')
    for x, tip in enumerate(tips):
        area = f'x="{x}" width="1" height="{_HEIGHT}"'
        parts.append(f'<rect class="x-bin" {area}>{tooltip(tip)}</rect>')
    return _stretched(len(tips), parts)


def paint_channels(channels: Channels) -> str:
    """A bar for each run of channels, as high as its share of the error."""
    worst = channels.outline.index(channels.share)
    parts = []
    for x, share in enumerate(channels.outline):
        colour = "x-worst" if x == worst else "x-other"
        top = _top(share / channels.share)
        parts.append(f'<path class="{colour}" d="M{x}.1 {_HEIGHT}V{top}h.8V{_HEIGHT}"/>')
    return _stretched(len(channels.outline), parts)


def _roots(counts: Sequence[int]) -> list[float]:
    total = max(sum(counts), 1)
    return [math.sqrt(count / total) for count in counts]


def _top(share: float) -> str:
    """However small it is, a bar stays visible."""
    height = max(share * _HEIGHT, _LEAST_BAR) if share > 0 else 0
    return f"{_HEIGHT - height:.1f}"


def _stretched(width: int, parts: Sequence[str]) -> str:
    content = "".join(parts)
    return f'<svg viewBox="0 0 {width} {_HEIGHT}" preserveAspectRatio="none">{content}</svg>'
