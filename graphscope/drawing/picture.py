"""A drawn graph or diff, with the geometry that the explorer steers by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Rect(NamedTuple):
    """In SVG units, from the top left."""

    x: float
    y: float
    width: float
    height: float


Part: TypeAlias = tuple[Rect, str]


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
    """Markup with its bounds, in painting order: a browser need only hold the parts in view."""
    nodes: Mapping[str, Rect]
    """Where each drawn node is, by path; removed nodes are apart."""
    removed: Mapping[str, Rect]
    groups: Mapping[str, Rect]
    changes: tuple[Rect, ...]
    """The separate places where a diff has changes, in reading order; then the folds with more."""
    outline: tuple[tuple[Rect, str], ...]
    """For a minimap: boxes with a kind, which is node, group, added, removed or changed."""
    notice: str | None = None
    """Set when the layout fell back to something plainer."""
    legend: tuple[tuple[str, str], ...] = ()
    """The changes and the hues that occur, each with what it means."""
