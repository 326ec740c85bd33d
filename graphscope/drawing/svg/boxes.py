"""Paints the boxes of a picture: ops with their rows, folds, badges and stubs."""

from graphscope.analysis.quant import quant_op
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene import rows
from graphscope.drawing.scene.captions import quant_text
from graphscope.drawing.scene.rows import BAR, ROW, Bar, Row
from graphscope.drawing.scene.shapes import HEAD, INDENT, SHADOW, Badge, Card, Fold, Op, Stub
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.text import CODE, HEADER, PAD, width
from graphscope.drawing.scene.union import SIGNS, Change, Item
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.markup import Figure, inked, node_element, rect, styled, text, tooltip


def paint_card(card: Card, w: int, h: int) -> Figure:
    """An op grows to hold the subgraphs that are open in it."""
    if isinstance(card, Op):
        return _paint_op(card, w, h)
    if isinstance(card, Fold):
        return _paint_fold(card)
    return _paint_badge(card) if isinstance(card, Badge) else _paint_stub(card)


def _paint_op(card: Op, w: int, h: int) -> Figure:
    item = card.item
    whole = Rect(0, 0, w, h)
    figure = Figure("", [(item, whole)])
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
        + text(INDENT, 19, f"g-t{muted}", card.title)
        + text(INDENT, 33, "g-c", card.name)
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
        head += _paint_row(figure, row, w, y)
        y += ROW
    if h - y <= 3:
        figure.markup = node_element(item, rect(whole, classes, 7) + head)
        return figure
    # The op's own element ends above its rows, so that a click in its middle is a click on it.
    figure.markup = rect(whole, classes, 7)
    figure.markup += node_element(item, rect(Rect(0, 0, w, y), "g-hit") + head)
    for row in card.constants:
        figure.markup += _paint_row(figure, row, w, y)
        y += ROW
    y += 3 * bool(card.changes or card.constants)
    for closed in card.bars:
        figure.markup += _paint_bar(figure, closed, w, y)
        y += BAR
    return figure


def _repeats(label: str, right: float, top: float) -> str:
    w = width(label, HEADER) + 10
    return (
        f"<g>{tooltip(f'This change occurs {label[1:]} times, and is shown once')}"
        f"{rect(Rect(right - w, top, w, 16), 'g-ink', 8)}"
        f"{text(right - w / 2, top + 12, 'g-sign', label)}</g>"
    )


def _paint_fold(card: Fold) -> Figure:
    """A closed group, as a stack of two cards."""
    w, h, hue = card.width - SHADOW, card.height - SHADOW, card.hue
    front = f"g-fold g-in-{hue}" if hue else "g-fold"
    content = (
        (tooltip(card.name) if card.title != card.name else "")
        + rect(Rect(SHADOW, SHADOW, w, h), "g-under", 8)
        + rect(Rect(0, 0, w, h), styled(front, "on" if hue else "is", card.counts.fate), 8)
        + markup.chevron(PAD, h // 2, False, f"g-{hue or 'ink'}")
        + text(PAD + 14, 22.5, f"g-t g-{hue}" if hue else "g-t", card.title)
        + markup.counts_text(w - PAD, 22, card.counts)
    )
    groups = [(card.key, Rect(0, 0, card.width, card.height))]
    return Figure(markup.group_element(card.key, False, content), groups=groups)


def _paint_badge(card: Badge) -> Figure:
    item, whole = card.item, Rect(0, 0, card.width, card.height)
    figure = Figure("", [(item, whole)])
    own = (
        tooltip(item.node.name, *rows.changes(item))
        + rect(whole, _tinted("g-pill", item), card.height // 2)
        + text(card.label_x, 13.5, f"g-c g-{_loud_change(item) or 'violet'}", card.label)
    )
    for member, word, x in card.chips:
        area = Rect(x, 3, rows.chip_width(word), card.height - 6)
        if member is item:
            own += _chip(item, word, area, 7)
        else:
            figure.markup += _paint_chip(figure, member, word, area, 7)
    figure.markup = node_element(item, own) + figure.markup
    if card.repeats:
        figure.markup += _repeats(card.repeats, card.width - 2, 2)
    return figure


def _paint_stub(card: Stub) -> Figure:
    """Its node's place is where that is drawn, not here."""
    content = (
        tooltip(f"{card.source.node.name}, drawn elsewhere")
        + rect(Rect(0, 0, card.width, card.height), styled("g-stub", "on", card.change), 9)
        + text(card.width // 2, 12.5, inked("g-c g-mid", card.change), card.label)
    )
    return Figure(node_element(card.source, content))


def _loud_change(item: Item) -> Change:
    return None if is_quiet(item) else item.change


def _tinted(base: str, item: Item) -> str:
    return f"{base} g-quiet" if is_quiet(item) else styled(base, "is", item.change)


def _chip(item: Item, letters: str, area: Rect, radius: int) -> str:
    x, y = area.x + area.width / 2, area.y + area.height / 2 + 3
    classes = f"g-c g-mid g-{_loud_change(item) or 'violet'}"
    return rect(area, f"{_tinted('g-chip', item)} g-thin", radius) + text(x, y, classes, letters)


def _paint_chip(figure: Figure, item: Item, letters: str, area: Rect, radius: int = 4) -> str:
    figure.nodes.append((item, area))
    about = [quant_text(item.node)] if quant_op(item.node) else []
    tip = tooltip(item.node.name, *about, *rows.changes(item))
    return node_element(item, tip + _chip(item, letters, area, radius))


def _paint_row(figure: Figure, row: Row, w: int, y: int) -> str:
    classes = inked("g-c", row.change)
    right = w - PAD
    line = text(PAD, y + 12, classes, row.left) + text(right, y + 12, f"{classes} g-end", row.right)
    if row.item is None:
        return f"<g>{tooltip(*row.tip)}{line}</g>" if row.tip else line
    area = Rect(3, y, w - 6, ROW)
    figure.nodes.append((row.item, area))
    line = node_element(row.item, tooltip(*row.tip) + rect(area, "g-hit") + line)
    x = right - width(row.right, CODE) - 2 - sum(rows.chip_width(word) + 3 for _, word in row.chips)
    for item, letters in row.chips:
        chip = Rect(x, y + 2, rows.chip_width(letters), ROW - 3)
        line += _paint_chip(figure, item, letters, chip)
        x += rows.chip_width(letters) + 3
    return line


def _paint_bar(figure: Figure, bar: Bar, w: int, y: int) -> str:
    area = Rect(5, y + 1, w - 10, BAR - 3)
    figure.groups.append((bar.key, area))
    content = markup.group_element(
        bar.key,
        bar.is_open,
        rect(area, styled("g-fold", "on", bar.change), 5)
        + markup.chevron(PAD, y + 12.5, bar.is_open)
        + text(PAD + 13, y + 17, "g-h", bar.title)
        + markup.counts_text(w - PAD - 2, y + 16.5, bar.counts),
    )
    if bar.item is None:
        return content
    figure.nodes.append((bar.item, area))
    return node_element(bar.item, content)
