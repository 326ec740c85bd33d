"""Paints the boxes of a picture: ops with their rows, folds, badges and stubs."""

from graphscope.analysis.quant import quant_op
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene import rows
from graphscope.drawing.scene.captions import quant_text
from graphscope.drawing.scene.rows import BAR, CHIP_GAP, ROW, Bar, Chip, Row
from graphscope.drawing.scene.shapes import (
    HEAD,
    INDENT,
    SHADOW,
    Badge,
    Fold,
    Op,
    Shape,
    Stub,
    repeats_label,
)
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.text import CODE, HEADER, PAD, width
from graphscope.drawing.scene.union import SIGNS, Item
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.markup import (
    Painted,
    coloured,
    node_element,
    outlined,
    rect,
    text,
    tinted,
    tooltip,
)

_ROWS_MARGIN = 3


def paint_shape(shape: Shape, box_width: int, box_height: int) -> Painted:
    """The size is larger than the shape's own where subgraphs are open in an op."""
    if isinstance(shape, Op):
        return _paint_op(shape, box_width, box_height)
    if isinstance(shape, Fold):
        return _paint_fold(shape)
    if isinstance(shape, Badge):
        return _paint_badge(shape)
    return _paint_stub(shape)


def _paint_op(op: Op, box_width: int, box_height: int) -> Painted:
    whole = Rect(0, 0, box_width, box_height)
    painted = Painted("", nodes=[(op.item, whole)])
    background = rect(whole, _op_classes(op), 7)
    head = _op_heading(op, box_width)
    y = HEAD
    has_rows = len(op.changes + op.constants) > 0
    if has_rows:
        head += f'<path d="M0 {y}h{box_width}" class="g-rule"/>'
        y += _ROWS_MARGIN
    for row in op.changes:
        head += _paint_row(painted, row, box_width, y)
        y += ROW
    if box_height - y <= _ROWS_MARGIN:
        painted.markup = node_element(op.item, background + head)
        return painted

    # The op's own element ends above its constants, so that a click in its middle is a click on it.
    clickable = rect(Rect(0, 0, box_width, y), "g-hit")
    painted.markup = background + node_element(op.item, clickable + head)
    for row in op.constants:
        painted.markup += _paint_row(painted, row, box_width, y)
        y += ROW
    if has_rows:
        y += _ROWS_MARGIN
    for bar in op.bars:
        painted.markup += _paint_bar(painted, bar, box_width, y)
        y += BAR
    return painted


def _op_classes(op: Op) -> str:
    if op.tinted and not is_quiet(op.item):
        # Its fill says its partition or its dtype, so a change only gets the outline.
        return outlined(f"g-box g-of-{op.swatch.hue}", op.item.change)
    return _with_change(f"g-box g-of-{op.swatch.hue}" if op.tinted else "g-box", op.item)


def _op_heading(op: Op, box_width: int) -> str:
    """The stripe, the title and the name, and on the right the signs of a change."""
    node = op.item.node
    heading = ""
    if op.name != node.name or "…" in op.title:
        heading += tooltip(node.name, node.target)
    muted = " g-muted" if op.muted else ""
    heading += f'<rect x="9" y="10" width="4" height="22" rx="2" class="g-{op.swatch.hue}{muted}"/>'
    heading += text(INDENT, 19, f"g-t{muted}", op.title)
    heading += text(INDENT, 33, "g-c", op.name)
    right = box_width - 7
    if op.item.change:
        heading += markup.disc(box_width - 15, 14, f"g-{op.item.change}", SIGNS[op.item.change])
        right -= 21
    if op.repeats > 1:
        heading += _repeats(op.repeats, right, 6)
    return heading


def _repeats(count: int, right: float, top: float) -> str:
    label = repeats_label(count)
    pill_width = width(label, HEADER) + 10
    content = tooltip(f"This change occurs {count} times, and is shown once")
    content += rect(Rect(right - pill_width, top, pill_width, 16), "g-ink", 8)
    content += text(right - pill_width / 2, top + 12, "g-sign", label)
    return f"<g>{content}</g>"


def _paint_fold(fold: Fold) -> Painted:
    """A closed group, as a stack of two boxes."""
    front_width = fold.width - SHADOW
    front_height = fold.height - SHADOW
    front = Rect(0, 0, front_width, front_height)
    if fold.hue:
        classes = outlined(f"g-fold g-in-{fold.hue}", fold.counts.whole_change)
    else:
        classes = tinted("g-fold", fold.counts.whole_change)
    content = tooltip(fold.name) if fold.title != fold.name else ""
    content += rect(front.moved(SHADOW, SHADOW), "g-under", 8)
    content += rect(front, classes, 8)
    content += markup.chevron(PAD, front_height // 2, False, f"g-{fold.hue or 'ink'}")
    content += text(PAD + 14, 22.5, coloured("g-t", fold.hue), fold.title)
    content += markup.counts_text(front_width - PAD, 22, fold.counts)
    groups = [(fold.key, Rect(0, 0, fold.width, fold.height))]
    return Painted(markup.group_element(fold.key, False, content), groups=groups)


def _paint_badge(badge: Badge) -> Painted:
    """The pill and its own chip stand for the quantize. Every other chip is a node of its own."""
    quantize = badge.item
    whole = Rect(0, 0, badge.width, badge.height)
    painted = Painted("", nodes=[(quantize, whole)])
    own = tooltip(quantize.node.name, *rows.changes(quantize))
    own += rect(whole, _with_change("g-pill", quantize), badge.height // 2)
    own += text(badge.label_x, 13.5, coloured("g-c", _chip_colour(quantize)), badge.label)
    others = ""
    for chip, x in badge.chips.items():
        area = Rect(x, 3, chip.width, badge.height - 6)
        if chip.item is quantize:
            own += _chip_markup(chip, area, radius=7)
        else:
            others += _paint_chip(painted, chip, area, radius=7)
    painted.markup = node_element(quantize, own) + others
    if badge.repeats > 1:
        painted.markup += _repeats(badge.repeats, badge.width - 2, 2)
    return painted


def _paint_stub(stub: Stub) -> Painted:
    """It lists no node, since a node's place is where the node itself is drawn."""
    content = tooltip(f"{stub.source.node.name}, drawn elsewhere")
    content += rect(Rect(0, 0, stub.width, stub.height), outlined("g-stub", stub.change), 9)
    content += text(stub.width // 2, 12.5, coloured("g-c g-mid", stub.change), stub.label)
    return Painted(node_element(stub.source, content))


def _chip_colour(item: Item) -> str:
    return item.change if item.change and not is_quiet(item) else "violet"


def _with_change(classes: str, item: Item) -> str:
    return f"{classes} g-quiet" if is_quiet(item) else tinted(classes, item.change)


def _chip_markup(chip: Chip, area: Rect, radius: int) -> str:
    background = rect(area, f"{_with_change('g-chip', chip.item)} g-thin", radius)
    x = area.x + area.width / 2
    y = area.y + area.height / 2 + 3
    return background + text(x, y, coloured("g-c g-mid", _chip_colour(chip.item)), chip.letters)


def _paint_chip(painted: Painted, chip: Chip, area: Rect, radius: int) -> str:
    node = chip.item.node
    painted.nodes.append((chip.item, area))
    lines = [node.name]
    if quant_op(node):
        lines.append(quant_text(node))
    lines += rows.changes(chip.item)
    return node_element(chip.item, tooltip(*lines) + _chip_markup(chip, area, radius))


def _paint_row(painted: Painted, row: Row, box_width: int, y: int) -> str:
    classes = coloured("g-c", row.change)
    right = box_width - PAD
    texts = text(PAD, y + 12, classes, row.left)
    texts += text(right, y + 12, f"{classes} g-end", row.right)
    if row.item is None:
        return f"<g>{tooltip(*row.tooltip)}{texts}</g>" if row.tooltip else texts
    area = Rect(3, y, box_width - 6, ROW)
    painted.nodes.append((row.item, area))
    content = node_element(row.item, tooltip(*row.tooltip) + rect(area, "g-hit") + texts)
    x = right - width(row.right, CODE) - 2 - row.chips_width
    for chip in row.chips:
        content += _paint_chip(painted, chip, Rect(x, y + 2, chip.width, ROW - 3), radius=4)
        x += chip.width + CHIP_GAP
    return content


def _paint_bar(painted: Painted, bar: Bar, box_width: int, y: int) -> str:
    area = Rect(5, y + 1, box_width - 10, BAR - 3)
    painted.groups.append((bar.key, area))
    content = rect(area, outlined("g-fold", bar.change), 5)
    content += markup.chevron(PAD, y + 12.5, bar.is_open)
    content += text(PAD + 13, y + 17, "g-h", bar.title)
    content += markup.counts_text(box_width - PAD - 2, y + 16.5, bar.counts)
    element = markup.group_element(bar.key, bar.is_open, content)
    if bar.item is None:
        return element
    painted.nodes.append((bar.item, area))
    return node_element(bar.item, element)
