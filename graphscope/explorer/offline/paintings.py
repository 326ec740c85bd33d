"""The painted boxes that a page holds.

Most ops differ from one in another layer, or in another step, only by their names. So an op is
painted with a gap for its name, once for all that look alike, and the browser fills the gap.
"""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.scene.rows import Row
from graphscope.drawing.scene.scene import Box
from graphscope.drawing.scene.shapes import Fold, Op
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.union import SIGNS
from graphscope.drawing.svg import painting
from graphscope.drawing.svg.markup import Painted
from graphscope.drawing.svg.overlays import paint_overlay
from graphscope.explorer.offline.pool import NUMBERED_NAMES, Pool
from graphscope.explorer.offline.shortcut import Shortcut

OPEN_SIZE = painting.FrameSize(title_x=7 * 10**13, width=8 * 10**13, height=9 * 10**13)
"""What can grow is painted at this size, and the browser puts in the real one."""
_GAP = "graphscope_puts_the_name_of_the_node_here"
_NEEDS_NO_ESCAPE = re.compile(r"[\w./]+", re.ASCII)


class StoredBox(NamedTuple):
    """Both are numbers of records."""

    painting: int
    path: int
    """What goes into the painting's gaps: the whole of it into the first, then its last name."""


class Paintings:
    def __init__(self) -> None:
        self.pools = {"paintings": Pool(NUMBERED_NAMES), "paths": Pool(NUMBERED_NAMES)}
        self._add_path = cache(self.pools["paths"].add)
        self._whole = Shortcut(self._paint)
        self._with_gap = Shortcut(self._paint_with_gap)

    def add(self, box: Box, overlay: Overlay | None) -> StoredBox:
        shape = box.shape
        figure = overlay and paint_overlay(box, overlay)
        if isinstance(shape, Op) and not box.children and _fits_a_gap(shape):
            number = self._with_gap.take((_op_key(shape), box.change, figure), box, overlay)
            return StoredBox(number, self._add_path(shape.item.path))
        key: Hashable = None
        if isinstance(shape, Fold):
            key = shape, box.change, figure
        elif shape is None and box.item is None:
            key = box.kind, box.key, box.title, box.hue
        return StoredBox(self._whole.take(key, box, overlay), self._add_path(""))

    def _paint_with_gap(self, box: Box, overlay: Overlay | None) -> int:
        assert isinstance(box.shape, Op)
        item = box.shape.item
        nameless = replace(item, path=_GAP, node=replace(item.node, name=_GAP))
        shape = box.shape._replace(item=nameless, name=_GAP)
        return self._paint(replace(box, shape=shape), overlay)

    def _paint(self, box: Box, overlay: Overlay | None) -> int:
        painted = Painted("")
        if box.kind != "root":
            painted = painting.paint_box(box, OPEN_SIZE if box.is_frame else None, overlay)
        nodes = [
            (None if item.path is _GAP else item.path, item.change == "removed", area)
            for item, area in painted.nodes
        ]
        record = {
            "markup": painted.markup.split(_GAP),
            "minimapKind": painting.minimap_kind(box),
            "nodes": nodes,
            "groups": painted.groups,
            "legend": _explained_by(box, painted),
        }
        return self.pools["paintings"].add(record)


def _fits_a_gap(op: Op) -> bool:
    """Whether its name is painted as it is, and `_op_key` holds all else."""
    if op.bars or any(row.chips for row in op.constants):
        return False
    is_whole = op.name == op.item.node.name and "/" not in op.name
    return is_whole and _NEEDS_NO_ESCAPE.fullmatch(op.item.path) is not None


def _op_key(op: Op) -> Hashable:
    """All that is painted of an op, but its name and its path."""
    item = op.item
    rows = tuple(op.changes), tuple(map(_constant_key, op.constants))
    # A tooltip gives the target in full where the title is cut short.
    words = op.title, item.node.target if "…" in op.title else None
    colours = op.swatch, op.tinted, op.muted, item.change, is_quiet(item)
    return op.width, op.height, words, rows, colours, op.repeats


def _constant_key(row: Row) -> Hashable:
    assert row.item is not None
    return row.left, row.right, row.change, row.tooltip, row.item.path, row.item.change


def _explained_by(box: Box, painted: Painted) -> list[str]:
    """The meanings of the legend's entries that a box calls for."""
    changes = [box.change, *(item.change for item, _ in painted.nodes)]
    meanings: list[str] = [change for change in SIGNS if change in changes]
    if isinstance(box.shape, Op):
        meanings.append(box.shape.swatch.meaning)
    return meanings
