"""A drawn graph or diff, with the geometry that the explorer steers by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Rect(NamedTuple):
    """In SVG units, from the top left."""

    x: float
    y: float
    width: float
    height: float

    def moved(self, right: float, down: float) -> "Rect":
        return Rect(self.x + right, self.y + down, self.width, self.height)

    def grown(self, by: int) -> "Rect":
        return Rect(self.x - by, self.y - by, self.width + 2 * by, self.height + 2 * by)

    def union(self, other: "Rect") -> "Rect":
        """The smallest rectangle that holds both."""
        left = min(self.x, other.x)
        top = min(self.y, other.y)
        right = max(self.x + self.width, other.x + other.width)
        bottom = max(self.y + self.height, other.y + other.height)
        return Rect(left, top, right - left, bottom - top)


class Part(NamedTuple):
    """A piece of a picture's markup, and the area that it covers."""

    bounds: Rect
    markup: str


class MinimapBox(NamedTuple):
    area: Rect
    kind: str
    """One of node, group, added, removed and changed."""


class LegendEntry(NamedTuple):
    style: str
    """A change, a hue or a heat, as the style sheet names it."""
    meaning: str


@dataclass(frozen=True, slots=True)
class Picture:
    """The elements of an SVG, without colours: `theme` has the style sheet, `export` the file.

    A drawn node, inlined constant, stub or badge has `data-node="<path>"`, and in a diff
    `data-change`. A removed node has its path in `before`, every other its path in `after`.
    The header or the folded box of a group has `data-group="<key>"` and `aria-expanded`.
    """

    width: float
    height: float
    parts: tuple[Part, ...]
    """In painting order. A browser need only hold the parts that are in view."""
    nodes: Mapping[str, Rect]
    """Where each drawn node is, by its path. Removed nodes are in `removed`."""
    removed: Mapping[str, Rect]
    groups: Mapping[str, Rect]
    changes: tuple[Rect, ...]
    """The places where a diff has changes, in reading order; then the folds that hide more."""
    outline: tuple[MinimapBox, ...]
    notice: str | None = None
    """Set when the layout fell back to something plainer."""
    legend: tuple[LegendEntry, ...] = ()
    """The changes and the hues that occur."""
