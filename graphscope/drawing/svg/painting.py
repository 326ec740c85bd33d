"""Writes a placed scene as the parts of a picture."""

from graphscope.drawing.layout.placing import (
    HEADER_HEIGHT,
    LABEL_LINE,
    Placed,
    Placing,
    frame_title,
    label_offset,
    title_width,
)
from graphscope.drawing.picture import Picture, Rect
from graphscope.drawing.scene.cards import Fold, Op
from graphscope.drawing.scene.scene import Box, Scene, Wire
from graphscope.drawing.scene.text import CODE, width
from graphscope.drawing.scene.union import SIGNS, Item
from graphscope.drawing.svg import cards, markup
from graphscope.drawing.svg.markup import Figure, inked, rect, styled, text, tooltip
from graphscope.drawing.view import View

_SEVERITIES = ("note", "warning", "error")
_MARK = 9
_SCREEN = Rect(0, 0, 900, 560)


def paint(scene: Scene, placing: Placing, view: View) -> Picture:
    canvas = _Canvas(placing)
    canvas.frame(scene.root, 0, 0)
    root = placing.frames[scene.root]
    changes = dict.fromkeys(
        change
        for change in (*(wire.change for wire in scene.wires), *canvas.kinds)
        if change is not None
    )
    return Picture(
        width=root.width,
        height=root.height,
        defs="",
        parts=(*canvas.frames, *canvas.lines, *canvas.boxes, *_marks(scene, canvas, view)),
        nodes=canvas.nodes,
        removed=canvas.removed,
        groups=canvas.groups,
        changes=_places(scene, canvas.areas),
        outline=tuple(canvas.outline),
        notice=placing.notice,
        legend=(
            *((change, change) for change in SIGNS if change in changes),
            *sorted(scene.swatches, key=lambda swatch: swatch.meaning),
        ),
    )


class _Canvas:
    def __init__(self, placing: Placing) -> None:
        self.placing = placing
        self.frames: list[tuple[Rect, str]] = []
        self.lines: list[tuple[Rect, str]] = []
        self.boxes: list[tuple[Rect, str]] = []
        self.nodes: dict[str, Rect] = {}
        self.removed: dict[str, Rect] = {}
        self.groups: dict[str, Rect] = {}
        self.areas: dict[Box, Rect] = {}
        self.outline: list[tuple[Rect, str]] = []
        self.kinds: set[str | None] = set()

    def frame(self, frame: Box, x: int, y: int) -> None:
        placed = self.placing.frames[frame]
        if frame.kind != "root":
            area = Rect(x, y, placed.width, placed.height)
            self.frames.append(self._figure(frame, paint_frame(frame, placed), area))
        self._lines(placed, x + placed.left, y + placed.top)
        for box, (middle, top) in zip(frame.children, placed.layout.anchors, strict=True):
            middle, top = x + placed.left + middle, y + placed.top + top
            if box.card is None or box.is_frame:
                self.frame(box, middle - self.placing.frames[box].width // 2, top)
            else:
                area = Rect(middle - box.card.width // 2, top, box.card.width, box.card.height)
                self.boxes.append(self._figure(box, cards.paint_card(box.card), area))
            if box.label:
                self._label(box, middle)

    def _figure(self, box: Box, figure: Figure, area: Rect) -> tuple[Rect, str]:
        x, y, _, _ = self.areas[box] = area
        for item, (left, top, w, h) in figure.nodes:
            self._note(item, Rect(x + left, y + top, w, h))
        for key, (left, top, w, h) in figure.groups:
            self.groups[key] = Rect(x + left, y + top, w, h)
        if box.kind != "stub":
            plain = "node" if box.kind in ("node", "badge") else "group"
            self.outline.append((area, plain if box.is_frame else box.change or plain))
        self.kinds.add(box.change)
        return _grown(area, 1), f'<g transform="translate({x} {y})">{figure.markup}</g>'

    def _note(self, item: Item, area: Rect) -> None:
        (self.removed if item.change == "removed" else self.nodes).setdefault(item.path, area)
        self.kinds.add(item.change)

    def _label(self, box: Box, middle: int) -> None:
        area = self.areas[box]
        x = middle + label_offset(box, self.placing.stems.get(box, 0))
        top = area.y + 3 if box.kind == "badge" else area.y + area.height + 3
        for index, line in enumerate(box.label):
            y = top + index * LABEL_LINE
            self.boxes.append((Rect(x, y, width(line, CODE), 14), text(x, y + 11, "g-c", line)))

    def _lines(self, placed: Placed, x: int, y: int) -> None:
        layout = placed.layout
        for net, (line, tips, (left, top, w, h)) in layout.routes.items():
            change = placed.signals[net].change
            if net in layout.entries:
                line = f"M{layout.entries[net]} {-placed.top}{line[line.index('V') :]}"
                top, h = top - placed.top, h + placed.top
            if net in layout.exits:
                line += f"M{layout.exits[net]} {layout.height}V{placed.height - placed.top}"
                h = placed.height - placed.top - top
            content = f'<path d="{line}" class="{styled("g-line", "on", change)}"/>'
            if tips:
                content += f'<path d="{tips}" class="{inked("g-tip", change)}"/>'
            bounds = Rect(x + left, y + top, w, h)
            self.lines.append((bounds, f'<g transform="translate({x} {y})">{content}</g>'))


def paint_frame(frame: Box, placed: Placed) -> Figure:
    if isinstance(frame.card, Op):
        return cards.paint_op(frame.card, placed.width, placed.height)
    whole = Rect(0, 0, placed.width, placed.height)
    header = Rect(0, 0, placed.width, HEADER_HEIGHT - 2)
    title = frame_title(frame)
    classes = f"g-frame g-in-{frame.hue}" if frame.hue else "g-frame"
    content = markup.group_element(
        frame.key,
        True,
        (tooltip(frame.title) if title != frame.title else "")
        + rect(header, "g-hit")
        + markup.chevron(placed.title_x, 15, True, f"g-{frame.hue}" if frame.hue else "g-tip")
        + text(placed.title_x + 13, 19, f"g-h g-{frame.hue}" if frame.hue else "g-h g-note", title),
    )
    figure = Figure("", groups=[(frame.key, whole)])
    if frame.item is not None:
        figure.nodes.append((frame.item, Rect(placed.title_x - 4, 3, title_width(frame) + 8, 23)))
        content = markup.node_element(frame.item, content)
    figure.markup = rect(whole, classes + " g-run" * (frame.kind == "run"), 10) + content
    return figure


def _marks(scene: Scene, canvas: _Canvas, view: View) -> list[tuple[Rect, str]]:
    """On the node, or on the fold that hides it. The worst finding at a spot is the one shown."""
    spots: dict[tuple[float, float], str] = {}
    for path, severity in sorted(view.marks, key=lambda mark: _SEVERITIES.index(mark[1])):
        area = canvas.nodes.get(path) or canvas.removed.get(path)
        if area is None and path in scene.hiding:
            area = canvas.areas[scene.hiding[path]]
        if area is not None:
            is_row = area.height < 20 < area.width / 2
            spots[(area.x - 4, area.y + 8) if is_row else (area.x, area.y)] = severity
    return [
        (
            _grown(Rect(x, y, 0, 0), _MARK),
            f'<g data-mark="{severity}" pointer-events="none">'
            f"{markup.disc(x, y, f'g-halo g-{severity}', 'i' if severity == 'note' else '!')}</g>",
        )
        for (x, y), severity in spots.items()
    ]


def _places(scene: Scene, areas: dict[Box, Rect]) -> tuple[Rect, ...]:
    """Changed boxes that are joined or replace each other are one place, up to a screenful."""
    incoming: dict[Box, list[Wire]] = {}
    for wire in scene.wires:
        incoming.setdefault(wire.user, []).append(wire)
    places: list[Rect] = []
    folds: list[Rect] = []
    place_of: dict[Box, int] = {}
    for box, area in sorted(areas.items(), key=lambda pair: (pair[1].y, pair[1].x)):
        wires = incoming.get(box, ())
        if not box.change and not any(w.change and not w.source.change for w in wires):
            continue
        if isinstance(box.card, Fold):
            # A fold that only takes the edges of a change above it is no place of its own.
            if any(box.card.counts[1:4]) or not any(wire.source in place_of for wire in wires):
                folds.append(area)
            continue
        if box.is_frame and isinstance(box.card, Op):
            if not any(member.change or member.rewired for member in box.card.item.members()):
                continue
            area = area._replace(height=box.card.height)
        joined = [wire.source for wire in wires if wire.change or wire.source.change]
        for index in (place_of[source] for source in joined if source in place_of):
            both = _around(places[index], area)
            if both.width <= _SCREEN.width and both.height <= _SCREEN.height:
                places[index] = both
                break
        else:
            index = len(places)
            places.append(area)
        place_of[box] = index
        place_of.update((source, index) for source in joined if not source.change)
    return (*places, *folds)


def _around(a: Rect, b: Rect) -> Rect:
    x, y = min(a.x, b.x), min(a.y, b.y)
    return Rect(
        x, y, max(a.x + a.width, b.x + b.width) - x, max(a.y + a.height, b.y + b.height) - y
    )


def _grown(area: Rect, by: int) -> Rect:
    return Rect(area.x - by, area.y - by, area.width + 2 * by, area.height + 2 * by)
