"""Draws the boxes of a picture: ops, folded groups, badges and stubs."""

from collections.abc import Sequence
from typing import NamedTuple

from graphscope.analysis.diff.fields import ABSENT, FieldChange
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene import rows
from graphscope.drawing.scene.captions import op_name, quant_text, quant_texts
from graphscope.drawing.scene.counts import Tally
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.rows import BAR, ROW, Bar, Row
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.text import CODE, HEADER, TITLE, short, tooltip, width
from graphscope.drawing.scene.union import Change, Item, Link
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.markup import PAD, SIGNS, Figure, node_element, rect, styled, text

HEAD = 42
_INDENT = 20
_NARROWEST = 120
_GRAIN = 10
_MOST_CHANGES = 5
_PILL = 20
_FOLD = 36
_SHADOW = 4


class Card(NamedTuple):
    """What an op's box says. It can be drawn at any size that is large enough."""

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

    def size(self) -> tuple[int, int]:
        # Room for three digits in every name, so that all the layers of a model have equal boxes.
        name = max(width(self.name, CODE), width(self.name.rstrip("0123456789_") + "_000", CODE))
        signs = 22 * bool(self.item.change) + (width(self.repeats, HEADER) + 18) * bool(
            self.repeats
        )
        widths = [_NARROWEST, _INDENT + max(width(self.title, TITLE) + signs, name) + PAD]
        widths += [row.width for row in self.changes + self.constants]
        widths += [bar.width for bar in self.bars]
        lines = len(self.changes) + len(self.constants)
        height = (
            HEAD + (ROW * lines + 6) * bool(lines) + (BAR * len(self.bars) + 3) * bool(self.bars)
        )
        return -(-max(widths) // _GRAIN) * _GRAIN, height


def card(
    item: Item,
    constants: list[Link],
    bars: list[Bar],
    swatch: Swatch,
    *,
    tinted: bool,
    muted: bool,
    repeats: int,
) -> Card:
    fields = [change for change in _legible(item) if not _is_said_elsewhere(item, change)]
    changes = [rows.change_row(change, is_quiet(item)) for change in fields[:_MOST_CHANGES]]
    if len(fields) > _MOST_CHANGES:
        rest = fields[_MOST_CHANGES - 1 :]
        changes[-1] = Row(
            f"{len(rest)} more changes", "", "changed", tip=tooltip(*rows.changes(item))
        )
    backends = [level.graph.lowered.backend for level in item.levels() if level.graph.lowered]
    return Card(
        item,
        short(backends[0] if backends else op_name(item.node), 32),
        short(item.node.name, 34),
        changes,
        rows.constant_rows(item, constants) if constants else [],
        bars,
        swatch,
        tinted,
        muted,
        f"×{repeats}" if repeats else "",
    )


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


def paint_card(card: Card, size: tuple[int, int]) -> Figure:
    item, (w, h) = card.item, size
    whole = Rect(0, 0, w, h)
    figure = Figure(w, h, "", [(item, whole)])
    quiet = is_quiet(item)
    classes = f"g-box g-of-{card.swatch.hue}" if card.tinted else "g-box"
    if quiet:
        classes += " g-quiet"
    elif item.change:
        classes = styled(classes, "on" if card.tinted else "is", item.change)
    cut = card.name != item.node.name or "…" in card.title
    muted = " g-muted" if card.muted else ""
    head = (
        (tooltip(item.node.name, item.node.target) if cut else "")
        + f'<rect x="9" y="10" width="4" height="22" rx="2" class="g-{card.swatch.hue}{muted}"/>'
        + text(_INDENT, 19, f"g-t{muted}", card.title)
        + text(_INDENT, 33, "g-c", card.name)
    )
    if item.change:
        head += markup.disc(w - 15, 14, f"g-{item.change}", SIGNS[item.change])
    if card.repeats:
        head += _repeats(card.repeats, w - 7 - 21 * bool(item.change), 6)
    y = HEAD
    if card.changes or card.constants:
        head += f'<path d="M0 {y}h{w}" class="g-rule"/>'
        y += 3
    for row in card.changes:
        head += rows.paint_row(figure, row, y)
        y += ROW
    if h - y <= 3:
        figure.markup = node_element(item, rect(whole, classes, 7) + head)
        return figure
    # The op's own element ends above its rows, so that a click in its middle is a click on it.
    figure.markup = rect(whole, classes, 7)
    figure.markup += node_element(item, rect(Rect(0, 0, w, y), "g-hit") + head)
    for row in card.constants:
        figure.markup += rows.paint_row(figure, row, y)
        y += ROW
    y += 3 * bool(card.changes or card.constants)
    for closed in card.bars:
        figure.markup += rows.paint_bar(figure, closed, y)
        y += BAR
    return figure


def _repeats(label: str, right: float, top: float) -> str:
    w = width(label, HEADER) + 10
    return (
        f"<g>{tooltip(f'This change occurs {label[1:]} times, and is shown once')}"
        f"{rect(Rect(right - w, top, w, 16), 'g-ink', 8)}"
        f"{text(right - w / 2, top + 12, 'g-sign', label)}</g>"
    )


def paint_fold(key: str, title: str, name: str, tally: Tally, hue: str | None) -> Figure:
    """A closed group, as a stack of two cards."""
    shown, counts = short(title, 56), markup.counts(tally)
    w = -(-(2 * PAD + 34 + width(shown, TITLE) + counts.width) // _GRAIN) * _GRAIN
    front = Rect(0, 0, w, _FOLD)
    content = (
        (tooltip(name or title) if shown != (name or title) else "")
        + rect(Rect(_SHADOW, _SHADOW, w, _FOLD), "g-under", 8)
        + rect(
            front,
            styled(f"g-fold g-in-{hue}" if hue else "g-fold", "on" if hue else "is", fate(tally)),
            8,
        )
        + markup.chevron(PAD, _FOLD // 2, False, f"g-{hue or 'ink'}")
        + text(PAD + 14, 22.5, f"g-t g-{hue}" if hue else "g-t", shown)
        + markup.counts_text(w - PAD, 22, counts)
    )
    whole = Rect(0, 0, w + _SHADOW, _FOLD + _SHADOW)
    content = markup.group_element(key, False, content)
    return Figure(w + _SHADOW, _FOLD + _SHADOW, content, groups=[(key, whole)])


def fate(tally: Tally) -> Change:
    """Whether all that is behind a fold came or went."""
    if not tally.nodes:
        return None
    return (
        "added"
        if tally.added == tally.nodes
        else "removed"
        if tally.removed == tally.nodes
        else None
    )


def paint_badge(item: Item, repeats: int) -> Figure:
    """The quant args between a cap for the quantize and a cap for each dequantize."""
    args = quant_text(item.node)
    differing = (other for dq in item.dequantizes if (other := quant_text(dq.node)) != args)
    label = " ≠ ".join([args, *differing][:2])
    if item.old and item.change == "changed" and (old := quant_text(item.old)) != args:
        label = f"{old} → {label}"
    if item.change:
        label = f"{SIGNS[item.change]} {label}"
    first = dict(rows.chips_of(item))
    last = {m: word for dq in item.dequantizes for m, word in rows.chips_of(dq) if m not in first}
    count = f"×{repeats}" if repeats else ""
    left = 3 + sum(rows.chip_width(word) + 2 for word in first.values())
    right = left + width(label, CODE) + 8
    w = right + sum(rows.chip_width(word) + 2 for word in last.values()) + 1
    w += (width(count, HEADER) + 12) * bool(count)
    w += w % 2
    whole = Rect(0, 0, w, _PILL)
    figure = Figure(w, _PILL, "", [(item, whole)])
    own = (
        tooltip(item.node.name, *rows.changes(item))
        + rect(whole, rows.tinted("g-pill", item), _PILL // 2)
        + text(left + 3, 13.5, f"g-c g-{rows.loud_change(item) or 'violet'}", label)
    )
    for x, chips in ((3, first), (right, last)):
        for member, word in chips.items():
            area = Rect(x, 3, rows.chip_width(word), _PILL - 6)
            if member is item:
                own += rows.chip(item, word, area, 7)
            else:
                figure.markup += rows.paint_chip(figure, member, word, area, 7)
            x += rows.chip_width(word) + 2
    figure.markup = node_element(item, own) + figure.markup
    if count:
        figure.markup += _repeats(count, w - 2, 2)
    return figure


def paint_stub(source: Item, change: Change) -> Figure:
    """Stands for a value that is drawn elsewhere. Its node's place is there, not here."""
    label = short(source.node.name, 24)
    room = max(width(label, CODE), width(label.rstrip("0123456789_") + "_00", CODE))
    w = (room + 17) // 2 * 2
    content = (
        tooltip(f"{source.node.name}, drawn elsewhere")
        + rect(Rect(0, 0, w, 18), styled("g-stub", "on", change), 9)
        + text(w // 2, 12.5, markup.inked("g-c g-mid", change), label)
    )
    return Figure(w, 18, node_element(source, content))
