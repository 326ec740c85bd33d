"""Paints an overlay's figure on a box. It takes no room, so the layout stays as it is."""

from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.grouping import items_of
from graphscope.drawing.scene.scene import Box
from graphscope.drawing.scene.shapes import SHADOW
from graphscope.drawing.scene.text import PLAIN, width
from graphscope.drawing.scene.union import Level
from graphscope.drawing.svg.markup import rect, text


def paint_overlay(box: Box, overlay: Overlay) -> str:
    """An open group has no figure, since the boxes in it have theirs."""
    value = _figure(box, overlay)
    if box.shape is None or value is None:
        return ""
    front = Rect(0, 0, box.shape.width, box.shape.height)
    if box.kind == "fold":
        front = Rect(0, 0, front.width - SHADOW, front.height - SHADOW)
    heat = overlay.heat(value)
    label = overlay.text(value)
    pill_width = width(label, PLAIN) + 10
    if box.kind == "badge":
        pill = Rect(front.width + 12, 2, pill_width, 16)
    else:
        pill = Rect(front.width - pill_width + 4, -9, pill_width, 16)
    content = "" if box.is_frame else rect(front, f"g-heat{heat} g-wash", 8)
    content += rect(pill, f"g-heat{heat}", 8)
    content += text(pill.x + pill_width / 2, pill.y + 12, f"g-p g-mid g-on-heat{heat}", label)
    return f'<g data-overlay="{overlay.topic}" pointer-events="none">{content}</g>'


def _figure(box: Box, overlay: Overlay) -> float | None:
    """The figure of all that a box hides: its nodes, and its subgraphs that are closed."""
    if box.part is None:
        return None
    if isinstance(box.part, Level):
        return overlay.of([], [box.part.after])
    members = {member for item in items_of([box.part]) for member in item.members()}
    opened = {child.key for child in box.children}
    paths = []
    prefixes = []
    for member in members:
        if member.change != "removed":
            paths.append(member.path)
            prefixes += [level.after for level in member.inner if level.key not in opened]
    return overlay.of(paths, prefixes)
