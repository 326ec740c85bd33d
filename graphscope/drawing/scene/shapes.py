"""What each box says, and how large that makes it: ops, folds, badges and stubs."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from graphscope.analysis.diff.fields import ABSENT, FieldChange
from graphscope.drawing.scene import rows
from graphscope.drawing.scene.captions import op_name, quant_text, quant_texts
from graphscope.drawing.scene.counts import FoldCounts
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.rows import BAR, ROW, Bar, Row
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.text import CODE, HEADER, PAD, TITLE, short, width
from graphscope.drawing.scene.union import SIGNS, Change, Item, Link

HEAD = 42
INDENT = 20
SHADOW = 4
_NARROWEST = 120
_GRAIN = 10
_MOST_CHANGES = 5


class Op(NamedTuple):
    """It is drawn larger than this while a subgraph is open in it."""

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
    repeats: str


class Fold(NamedTuple):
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
    chips: list[tuple[Item, str, int]]
    """Each with its letters and its x."""
    repeats: str


class Stub(NamedTuple):
    """Stands for a value that is drawn elsewhere."""

    width: int
    height: int
    source: Item
    change: Change
    label: str


Card: TypeAlias = Op | Fold | Badge | Stub


def op(
    item: Item,
    links: list[Link],
    bars: list[Bar],
    swatch: Swatch,
    *,
    tinted: bool,
    muted: bool,
    repeats: str,
) -> Op:
    fields = [change for change in _legible(item) if not _is_said_elsewhere(item, change)]
    changes = [rows.change_row(change, is_quiet(item)) for change in fields[:_MOST_CHANGES]]
    if len(fields) > _MOST_CHANGES:
        more = f"{len(fields) - _MOST_CHANGES + 1} more changes"
        changes[-1] = Row(more, "", "changed", tip=tuple(rows.changes(item)))
    constants = rows.constant_rows(item, links) if links else []
    backends = [level.graph.lowered.backend for level in item.levels() if level.graph.lowered]
    title = short(backends[0] if backends else op_name(item.node), 32)
    name = short(item.node.name, 34)
    signs = 22 * bool(item.change) + (width(repeats, HEADER) + 18 if repeats else 0)
    head = INDENT + max(width(title, TITLE) + signs, _numbered_width(name, "_000")) + PAD
    lines = changes + constants
    w = _rounded(max(_NARROWEST, head, *[row.width for row in lines], *[bar.width for bar in bars]))
    h = HEAD + (ROW * len(lines) + 6) * bool(lines) + (BAR * len(bars) + 3) * bool(bars)
    return Op(w, h, item, title, name, changes, constants, bars, swatch, tinted, muted, repeats)


def fold(key: str, title: str, name: str, counts: FoldCounts, hue: str | None) -> Fold:
    shown = short(title, 56)
    w = _rounded(2 * PAD + 34 + width(shown, TITLE) + counts.width)
    return Fold(w + SHADOW, 36 + SHADOW, key, shown, name or title, counts, hue)


def badge(item: Item, repeats: str) -> Badge:
    args = quant_text(item.node)
    differing = (other for dq in item.dequantizes if (other := quant_text(dq.node)) != args)
    label = " ≠ ".join([args, *differing][:2])
    if item.old and item.change == "changed" and (old := quant_text(item.old)) != args:
        label = f"{old} → {label}"
    if item.change:
        label = f"{SIGNS[item.change]} {label}"
    first = dict(rows.chips_of(item))
    last = {m: word for dq in item.dequantizes for m, word in rows.chips_of(dq) if m not in first}
    x, label_x, chips = 3, 0, []
    for member, word in (first | last).items():
        chips.append((member, word, x))
        x += rows.chip_width(word) + 2
        if len(chips) == len(first):
            label_x, x = x + 3, x + width(label, CODE) + 8
    w = x + 1 + (width(repeats, HEADER) + 12) * bool(repeats)
    return Badge(w + w % 2, 20, item, label, label_x, chips, repeats)


def stub(source: Item, change: Change) -> Stub:
    label = short(source.node.name, 24)
    return Stub((_numbered_width(label, "_00") + 17) // 2 * 2, 18, source, change, label)


def _numbered_width(name: str, number: str) -> int:
    """Leaves room for a number in every name, so that all the layers have equal boxes."""
    return max(width(name, CODE), width(name.rstrip("0123456789_") + number, CODE))


def _rounded(w: int) -> int:
    return -(-w // _GRAIN) * _GRAIN


def _legible(item: Item) -> Sequence[FieldChange]:
    """Quant args in meta are long dicts: a few words for each tensor say more."""
    if item.old is None or not any(change.field == "quant" for change in item.fields):
        return item.fields
    old, new = quant_texts(item.old), quant_texts(item.node)
    brief = [
        FieldChange(f"{role} quant", old.get(role, ABSENT), new.get(role, ABSENT), "quant")
        for role in old | new
        if old.get(role) != new.get(role)
    ]
    return [*(f for f in item.fields if f.field != "quant"), *brief] if brief else item.fields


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
