"""What each box says, and how large that makes it: ops, folds, badges and stubs."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from typing import NamedTuple, TypeAlias

from graphscope.analysis.diff.fields import ABSENT, FieldChange
from graphscope.drawing.scene import rows
from graphscope.drawing.scene.captions import op_name, quant_text, quant_texts
from graphscope.drawing.scene.counts import FoldCounts
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.rows import BAR, ROW, Bar, Chip, Row
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.text import CODE, HEADER, PAD, TITLE, short, width
from graphscope.drawing.scene.union import SIGNS, Change, Item, Link

HEAD = 42
"""The height of an op's box without its rows."""
INDENT = 20
SHADOW = 4
_NARROWEST = 120
_MOST_CHANGES = 5


class Op(NamedTuple):
    """The box of one node. It is drawn larger than this while a subgraph is open in it."""

    width: int
    height: int
    item: Item
    title: str
    name: str
    changes: list[Row]
    constants: list[Row]
    bars: list[Bar]
    swatch: Swatch
    tinted: bool
    muted: bool
    repeats: int
    """How often the same change occurs, if this box stands for all of them; else 1."""


class Fold(NamedTuple):
    """A closed group."""

    width: int
    height: int
    key: str
    title: str
    name: str
    counts: FoldCounts
    hue: str | None


class Badge(NamedTuple):
    """The quant args between a chip for the quantize and a chip for each dequantize."""

    width: int
    height: int
    item: Item
    label: str
    label_x: int
    chips: dict[Chip, int]
    """The x of each chip."""
    repeats: int


class Stub(NamedTuple):
    """Stands for a value that is drawn elsewhere."""

    width: int
    height: int
    source: Item
    change: Change
    label: str


Shape: TypeAlias = Op | Fold | Badge | Stub


def op(
    item: Item,
    links: list[Link],
    bars: list[Bar],
    swatch: Swatch,
    *,
    tinted: bool,
    muted: bool,
    repeats: int,
) -> Op:
    changes = _change_rows(item) if item.fields else []
    constants = rows.constant_rows(item, links)
    title = short(_title(item), 32)
    name = short(item.node.name, 34)

    title_width = width(title, TITLE)
    if item.change:
        title_width += 22
    if repeats > 1:
        title_width += width(repeats_label(repeats), HEADER) + 18
    widths = [_NARROWEST, INDENT + max(title_width, _numbered_width(name, "_000")) + PAD]
    height = HEAD
    if changes or constants:
        widths += [row.width for row in changes + constants]
        height += ROW * len(changes + constants) + 6
    if bars:
        widths += [bar.width for bar in bars]
        height += BAR * len(bars) + 3
    return Op(
        width=rounded_up(max(widths)),
        height=height,
        item=item,
        title=title,
        name=name,
        changes=changes,
        constants=constants,
        bars=bars,
        swatch=swatch,
        tinted=tinted,
        muted=muted,
        repeats=repeats,
    )


def _title(item: Item) -> str:
    """The call of a delegate goes by its backend."""
    for level in item.levels():
        if level.graph.lowered:
            return level.graph.lowered.backend
    return op_name(item.node)


def _change_rows(item: Item) -> list[Row]:
    fields = [change for change in _legible(item) if not _is_said_elsewhere(item, change)]
    shown = [rows.change_row(change, is_quiet(item)) for change in fields[:_MOST_CHANGES]]
    if len(fields) > _MOST_CHANGES:
        more = f"{len(fields) - _MOST_CHANGES + 1} more changes"
        shown[-1] = Row(more, "", "changed", tooltip=tuple(rows.changes(item)))
    return shown


def fold(key: str, title: str, name: str, counts: FoldCounts, hue: str | None) -> Fold:
    """`name` is the tooltip, where it says more than the title."""
    shown = short(title, 56)
    front_width = rounded_up(2 * PAD + 34 + width(shown, TITLE) + counts.width)
    return Fold(front_width + SHADOW, 36 + SHADOW, key, shown, name, counts, hue)


def badge(item: Item, repeats: int) -> Badge:
    label = _badge_label(item)
    xs: dict[Chip, int] = {}
    x = 3
    before_label = rows.chips_of(item)
    for chip in before_label:
        xs[chip] = x
        x += chip.width + 2
    label_x = x + 3
    x += width(label, CODE) + 8
    drawn = {chip.item for chip in before_label}
    for dequantize in item.dequantizes:
        for chip in rows.chips_of(dequantize):
            if chip.item not in drawn:
                drawn.add(chip.item)
                xs[chip] = x
                x += chip.width + 2
    if repeats > 1:
        x += width(repeats_label(repeats), HEADER) + 12
    return Badge(rounded_up(x + 1, 2), 20, item, label, label_x, xs, repeats)


def _badge_label(quantize: Item) -> str:
    """The quant args, with those of a dequantize that disagrees and those that they replaced."""
    args = quant_text(quantize.node)
    label = args
    for dequantize in quantize.dequantizes:
        other_args = quant_text(dequantize.node)
        if other_args != args:
            label += f" ≠ {other_args}"
            break
    if quantize.old and quantize.change == "changed":
        old_args = quant_text(quantize.old)
        if old_args != args:
            label = f"{old_args} → {label}"
    if quantize.change:
        label = f"{SIGNS[quantize.change]} {label}"
    return label


def stub(link: Link) -> Stub:
    label = short(link.source.node.name, 24)
    stub_width = rounded_up(_numbered_width(label, "_00") + 16, 2)
    return Stub(stub_width, 18, link.source, link.change, label)


def repeats_label(repeats: int) -> str:
    return f"×{repeats}"


def rounded_up(length: int, grain: int = 10) -> int:
    """Boxes of nearly equal widths come out equal, so that their tiles share a layout."""
    return ceil(length / grain) * grain


@lru_cache(maxsize=16384)
def _numbered_width(name: str, number: str) -> int:
    """Leaves room for a number in every name, so that all the layers have equal boxes."""
    return max(width(name, CODE), width(name.rstrip("0123456789_") + number, CODE))


def _legible(item: Item) -> Sequence[FieldChange]:
    """Quant args in meta are long dicts: a few words for each tensor say more."""
    others = [change for change in item.fields if change.field != "quant"]
    if item.old is None or len(others) == len(item.fields):
        return item.fields
    old_texts = quant_texts(item.old)
    new_texts = quant_texts(item.node)
    brief = []
    for role in old_texts | new_texts:
        old = old_texts.get(role, ABSENT)
        new = new_texts.get(role, ABSENT)
        if old != new:
            brief.append(FieldChange(f"{role} quant", old, new, "quant"))
    return others + brief if brief else item.fields


def _is_said_elsewhere(item: Item, change: FieldChange) -> bool:
    """A first tag is on the frame, and the notes that come with it are left to the inspector.

    A new constant has a row of its own.
    """
    if change.field == "meta" and is_quiet(item):
        return True
    if change.before not in (ABSENT, "None"):
        return False
    new_rows = (link.source.node.name for link in item.rows if link.change == "added")
    return change.field == "tag" or change.after in new_rows
