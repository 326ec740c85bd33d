"""Writes a placed scene as the parts of a picture."""

from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.layout.placing import (
    HEADER_HEIGHT,
    LABEL_LINE,
    PlacedFrame,
    Placing,
    frame_title,
    label_offset,
    title_width,
)
from graphscope.drawing.picture import LegendEntry, MinimapBox, Part, Picture, Rect
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.scene import Box, Scene
from graphscope.drawing.scene.text import CODE, width
from graphscope.drawing.scene.union import SIGNS, Change
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.boxes import paint_shape
from graphscope.drawing.svg.changed_places import changed_places
from graphscope.drawing.svg.markup import Painted, coloured, moved, outlined, rect, text, tooltip
from graphscope.drawing.svg.overlays import paint_overlay
from graphscope.drawing.view import View
from graphscope.model import SEVERITIES

_MARK_RADIUS = 9


class FrameSize(NamedTuple):
    """What the layout decides of a box that holds others."""

    width: int
    height: int
    title_x: int


def paint(scene: Scene, placing: Placing, view: View, notice: str | None) -> Picture:
    canvas = _Canvas(placing, view.overlay)
    canvas.add(scene.root)
    marks = _marks(scene, placing, canvas.removed | canvas.nodes, view)
    outline = []
    for box, area in placing.areas.items():
        kind = minimap_kind(box)
        if kind is not None:
            outline.append(MinimapBox(area, kind))
    changes = canvas.changes | {wire.change for wire in scene.wires}
    whole = placing.areas[scene.root]
    return Picture(
        width=whole.width,
        height=whole.height,
        parts=(*canvas.frames, *canvas.edges, *canvas.boxes, *marks),
        nodes=canvas.nodes,
        removed=canvas.removed,
        groups=canvas.groups,
        changes=tuple(place.area for place in changed_places(scene, placing.areas)),
        outline=tuple(outline),
        notice=notice,
        legend=legend(changes, scene.swatches, view.overlay),
    )


class _Canvas:
    """Collects the parts of a picture in three layers, and notes where the nodes and groups are."""

    def __init__(self, placing: Placing, overlay: Overlay | None) -> None:
        self._placing = placing
        self._overlay = overlay
        self.frames: list[Part] = []
        self.edges: list[Part] = []
        self.boxes: list[Part] = []
        self.nodes: dict[str, Rect] = {}
        self.removed: dict[str, Rect] = {}
        self.groups: dict[str, Rect] = {}
        self.changes: set[Change] = set()

    def add(self, box: Box) -> None:
        """Paints a box and all that is in it."""
        area = self._placing.areas[box]
        frame = self._placing.frames.get(box)
        if frame is None:
            self.boxes.append(self._paint(box, area, None))
        else:
            if box.kind != "root":
                size = FrameSize(frame.width, frame.height, frame.title_x)
                self.frames.append(self._paint(box, area, size))
            x = area.x + frame.left
            y = area.y + frame.top
            for part in edges(frame):
                self.edges.append(Part(part.bounds.moved(x, y), moved(part.markup, x, y)))
        for child in box.children:
            self.add(child)
        self.boxes += labels(box, area, self._placing.stems[box])

    def _paint(self, box: Box, area: Rect, size: FrameSize | None) -> Part:
        painted = paint_box(box, size, self._overlay)
        self.changes.add(box.change)
        for item, inner in painted.nodes:
            side = self.removed if item.change == "removed" else self.nodes
            side.setdefault(item.path, inner.moved(area.x, area.y))
            self.changes.add(item.change)
        for key, inner in painted.groups:
            self.groups[key] = inner.moved(area.x, area.y)
        # An overlay's figure sticks out of its box.
        bounds = area.grown(10 if self._overlay else 1)
        return Part(bounds, moved(painted.markup, area.x, area.y))


def legend(
    changes: Set[Change], swatches: Iterable[Swatch], overlay: Overlay | None
) -> tuple[LegendEntry, ...]:
    entries = [LegendEntry(change, change) for change in SIGNS if change in changes]
    if overlay:
        entries += [LegendEntry(f"heat{heat}", figures) for heat, figures in overlay.legend]
    else:
        by_meaning = sorted(swatches, key=lambda swatch: swatch.meaning)
        entries += [LegendEntry(swatch.hue, swatch.meaning) for swatch in by_meaning]
    return tuple(entries)


def minimap_kind(box: Box) -> str | None:
    if box.kind in ("stub", "root"):
        return None
    if box.is_frame:
        return "group"
    if box.change:
        return box.change
    return "group" if box.kind == "fold" else "node"


def labels(box: Box, area: Rect, stems: int) -> Iterator[Part]:
    """The lines of a box's label: beside a badge, and under any other box."""
    x = area.x + area.width // 2 + label_offset(box, stems)
    y = area.y + 3
    if box.kind != "badge":
        y += area.height
    for line in box.label:
        yield Part(Rect(x, y, width(line, CODE), 14), text(x, y + 11, "g-c", line))
        y += LABEL_LINE


def edge(line: str, tips: str, change: Change) -> str:
    content = f'<path d="{line}" class="{outlined("g-line", change)}"/>'
    if tips:
        content += f'<path d="{tips}" class="{coloured("g-tip", change)}"/>'
    return content


def edges(frame: PlacedFrame) -> Iterator[Part]:
    """In the coordinates of the frame's tile. An edge that leaves it runs on to the frame's rim."""
    layout = frame.layout
    frame_top = -frame.top
    frame_bottom = frame.height - frame.top
    for net, route in layout.routes.items():
        line = route.line
        top = route.bounds.y
        bottom = route.bounds.y + route.bounds.height
        if net in layout.entries:
            # The line's first command moves to the top of the tile, and its second goes down.
            _, _, rest = line.partition("V")
            line = f"M{layout.entries[net]} {frame_top}V{rest}"
            top = frame_top
        if net in layout.exits:
            line += f"M{layout.exits[net]} {layout.height}V{frame_bottom}"
            bottom = frame_bottom
        bounds = Rect(route.bounds.x, top, route.bounds.width, bottom - top)
        yield Part(bounds, edge(line, route.tips, frame.signals[net].change))


def paint_box(box: Box, frame: FrameSize | None, overlay: Overlay | None) -> Painted:
    """`frame` is given for a box that holds others."""
    if box.shape is None:
        assert frame is not None
        return _paint_frame(box, frame)
    size = box.shape if frame is None else frame
    painted = paint_shape(box.shape, size.width, size.height)
    if overlay:
        painted.markup += paint_overlay(box, overlay)
    return painted


def _paint_frame(frame: Box, size: FrameSize) -> Painted:
    title = frame_title(frame)
    header = tooltip(frame.title) if title != frame.title else ""
    header += rect(Rect(0, 0, size.width, HEADER_HEIGHT - 2), "g-hit")
    header += markup.chevron(size.title_x, 15, True, f"g-{frame.hue or 'tip'}")
    header += text(size.title_x + 13, 19, f"g-h g-{frame.hue or 'note'}", title)
    header = markup.group_element(frame.key, True, header)

    whole = Rect(0, 0, size.width, size.height)
    painted = Painted("", groups=[(frame.key, whole)])
    if frame.item is not None:
        painted.nodes.append((frame.item, Rect(size.title_x - 4, 3, title_width(frame) + 8, 23)))
        header = markup.node_element(frame.item, header)
    classes = "g-frame"
    if frame.hue:
        classes += f" g-in-{frame.hue}"
    if frame.kind == "run":
        classes += " g-run"
    painted.markup = rect(whole, classes, 10) + header
    return painted


def _marks(scene: Scene, placing: Placing, nodes: dict[str, Rect], view: View) -> list[Part]:
    """A mark goes on its node, or on the fold that hides it. The worst at a spot is shown."""
    severity_at: dict[tuple[float, float], str] = {}
    for severity in reversed(SEVERITIES):
        for path in (path for path, its_severity in view.marks if its_severity == severity):
            if path in nodes:
                severity_at[_mark_spot(nodes[path])] = severity
            elif path in scene.hiding:
                severity_at[_mark_spot(placing.areas[scene.hiding[path]])] = severity
    return [
        Part(Rect(x, y, 0, 0).grown(_MARK_RADIUS), mark(x, y, worst))
        for (x, y), worst in severity_at.items()
    ]


def _mark_spot(area: Rect) -> tuple[float, float]:
    """The top left corner of a box, or the left end of a row in one."""
    is_row = area.height < 20 and area.width > 40
    return (area.x - 4, area.y + 8) if is_row else (area.x, area.y)


def mark(x: float, y: float, severity: str) -> str:
    disc = markup.disc(x, y, f"g-halo g-{severity}", "i" if severity == "note" else "!")
    return f'<g data-mark="{severity}" pointer-events="none">{disc}</g>'
