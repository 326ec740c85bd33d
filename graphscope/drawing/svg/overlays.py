"""Paints an overlay's figure on a box. It takes no room, so the layout stays as it is."""

from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.scene import Box
from graphscope.drawing.scene.shapes import HEAD, SHADOW
from graphscope.drawing.scene.text import PLAIN, width
from graphscope.drawing.scene.union import Item, Level
from graphscope.drawing.svg.markup import rect, text


def paint_overlay(box: Box, overlay: Overlay) -> str:
    """An open frame has no figure: the boxes in it have theirs."""
    if box.card is None or box.part is None or (value := _figure(box, overlay)) is None:
        return ""
    heat, label = overlay.heat(value), overlay.text(value)
    shadow = SHADOW * (box.kind == "fold")
    w, h = box.card.width - shadow, HEAD if box.is_frame else box.card.height - shadow
    pill = width(label, PLAIN) + 10
    area = Rect(w + 4, 2, pill, 16) if box.kind == "badge" else Rect(w - pill + 4, -9, pill, 16)
    tint = rect(Rect(0, 0, w, h), f"g-heat{heat} g-wash", 8) * (not box.is_frame)
    figure = text(area.x + pill / 2, area.y + 12, f"g-p g-mid g-on-heat{heat}", label)
    content = tint + rect(area, f"g-heat{heat}", 8) + figure
    return f'<g data-overlay="{overlay.topic}" pointer-events="none">{content}</g>'


def _figure(box: Box, overlay: Overlay) -> float | None:
    part = box.part
    assert part is not None
    if isinstance(part, Level):
        return overlay.of((), (part.after,))
    items = [part] if isinstance(part, Item) else part.items
    members = {each for item in items for each in item.members() if each.change != "removed"}
    opened = {child.key for child in box.children}
    closed = (level for each in members for level in each.inner if level.key not in opened)
    return overlay.of((each.path for each in members), (level.after for level in closed))
