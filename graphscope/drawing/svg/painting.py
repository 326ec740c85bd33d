"""Writes a placed scene as the parts of a picture."""

from collections.abc import Iterable, Iterator, Set

from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.layout.placing import (
    HEADER_HEIGHT,
    LABEL_LINE,
    Placed,
    Placing,
    frame_title,
    label_offset,
    title_width,
)
from graphscope.drawing.picture import Part, Picture, Rect
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.scene import Box, Scene, Wire
from graphscope.drawing.scene.shapes import Fold, Op
from graphscope.drawing.scene.text import CODE, width
from graphscope.drawing.scene.union import SIGNS, Change, Item
from graphscope.drawing.svg import markup
from graphscope.drawing.svg.boxes import paint_card
from graphscope.drawing.svg.markup import Figure, inked, rect, styled, text, tooltip
from graphscope.drawing.svg.overlays import paint_overlay
from graphscope.drawing.view import View
from graphscope.model import SEVERITIES

_MARK = 9
_SCREEN = Rect(0, 0, 900, 560)


def paint(scene: Scene, placing: Placing, view: View, notice: str | None) -> Picture:
    frames: list[Part] = []
    lines: list[Part] = []
    boxes: list[Part] = []
    nodes: dict[str, Rect] = {}
    removed: dict[str, Rect] = {}
    groups: dict[str, Rect] = {}
    changes = {wire.change for wire in scene.wires}

    def visit(box: Box) -> None:
        x, y, _, _ = area = placing.areas[box]
        placed = placing.frames.get(box)
        if box is not scene.root:
            figure = paint_box(box, placed and (placed.width, placed.height, placed.title_x))
            figure.markup += paint_overlay(box, view.overlay) if view.overlay else ""
            for item, (left, top, w, h) in figure.nodes:
                side = removed if item.change == "removed" else nodes
                side.setdefault(item.path, Rect(x + left, y + top, w, h))
                changes.add(item.change)
            for key, (left, top, w, h) in figure.groups:
                groups[key] = Rect(x + left, y + top, w, h)
            changes.add(box.change)
            (frames if placed else boxes).append(
                (_grown(area, 10 if view.overlay else 1), _moved(figure.markup, x, y))
            )
        if placed:
            across, down = x + placed.left, y + placed.top
            for (left, top, w, h), line in edges(placed):
                lines.append((Rect(across + left, down + top, w, h), _moved(line, across, down)))
        for child in box.children:
            visit(child)
        boxes.extend(labels(box, area, placing.stems.get(box, 0)))

    visit(scene.root)
    whole = placing.areas[scene.root]
    return Picture(
        width=whole.width,
        height=whole.height,
        parts=(*frames, *lines, *boxes, *_marks(scene, placing, removed | nodes, view)),
        nodes=nodes,
        removed=removed,
        groups=groups,
        changes=tuple(area for area, _ in places(scene, placing.areas)),
        outline=tuple((area, kind) for box, area in placing.areas.items() if (kind := shade(box))),
        notice=notice,
        legend=legend(changes, scene.swatches, view.overlay),
    )


def legend(
    changes: Set[Change], swatches: Iterable[Swatch], overlay: Overlay | None
) -> tuple[tuple[str, str], ...]:
    signs = ((change, change) for change in SIGNS if change in changes)
    if overlay:
        return (*signs, *((f"heat{heat}", figures) for heat, figures in overlay.legend))
    return (*signs, *sorted(swatches, key=lambda swatch: swatch.meaning))


def shade(box: Box) -> str | None:
    """Its kind in the minimap."""
    if box.kind in ("stub", "root"):
        return None
    return "group" if box.is_frame else box.change or ("group" if box.kind == "fold" else "node")


def labels(box: Box, area: Rect, stems: int) -> Iterator[Part]:
    for index, line in enumerate(box.label):
        x = area.x + area.width // 2 + label_offset(box, stems)
        y = area.y + area.height * (box.kind != "badge") + 3 + index * LABEL_LINE
        yield Rect(x, y, width(line, CODE), 14), text(x, y + 11, "g-c", line)


def edge(line: str, tips: str, change: Change) -> str:
    content = f'<path d="{line}" class="{styled("g-line", "on", change)}"/>'
    return content + f'<path d="{tips}" class="{inked("g-tip", change)}"/>' * bool(tips)


def edges(placed: Placed) -> Iterator[Part]:
    layout = placed.layout
    for net, (line, tips, (left, top, w, h)) in layout.routes.items():
        if net in layout.entries:
            line = f"M{layout.entries[net]} {-placed.top}{line[line.index('V') :]}"
            top, h = top - placed.top, h + placed.top
        if net in layout.exits:
            line += f"M{layout.exits[net]} {layout.height}V{placed.height - placed.top}"
            h = placed.height - placed.top - top
        yield Rect(left, top, w, h), edge(line, tips, placed.signals[net].change)


def _moved(content: str, x: float, y: float) -> str:
    return f'<g transform="translate({x} {y})">{content}</g>'


def paint_box(box: Box, frame: tuple[int, int, int] | None) -> Figure:
    """`frame` is the width, the height and the title's x of a box that holds others."""
    if box.card is not None:
        return paint_card(box.card, *(frame or box.card)[:2])
    assert frame is not None
    return _paint_frame(box, *frame)


def _paint_frame(frame: Box, w: int, h: int, title_x: int) -> Figure:
    whole = Rect(0, 0, w, h)
    header = Rect(0, 0, w, HEADER_HEIGHT - 2)
    title = frame_title(frame)
    classes = f"g-frame g-in-{frame.hue}" if frame.hue else "g-frame"
    content = markup.group_element(
        frame.key,
        True,
        (tooltip(frame.title) if title != frame.title else "")
        + rect(header, "g-hit")
        + markup.chevron(title_x, 15, True, f"g-{frame.hue}" if frame.hue else "g-tip")
        + text(title_x + 13, 19, f"g-h g-{frame.hue}" if frame.hue else "g-h g-note", title),
    )
    figure = Figure("", groups=[(frame.key, whole)])
    if frame.item is not None:
        figure.nodes.append((frame.item, Rect(title_x - 4, 3, title_width(frame) + 8, 23)))
        content = markup.node_element(frame.item, content)
    figure.markup = rect(whole, classes + " g-run" * (frame.kind == "run"), 10) + content
    return figure


def _marks(scene: Scene, placing: Placing, nodes: dict[str, Rect], view: View) -> list[Part]:
    """On the node, or on the fold that hides it. The worst finding at a spot is the one shown."""
    spots: dict[tuple[float, float], str] = {}
    for path, severity in sorted(view.marks, key=lambda mark: -SEVERITIES.index(mark[1])):
        area = nodes.get(path)
        if area is None and path in scene.hiding:
            area = placing.areas[scene.hiding[path]]
        if area is not None:
            is_row = area.height < 20 < area.width / 2
            spots[(area.x - 4, area.y + 8) if is_row else (area.x, area.y)] = severity
    return [(_grown(Rect(*at, 0, 0), _MARK), mark(*at, worst)) for at, worst in spots.items()]


def mark(x: float, y: float, severity: str) -> str:
    disc = markup.disc(x, y, f"g-halo g-{severity}", "i" if severity == "note" else "!")
    return f'<g data-mark="{severity}" pointer-events="none">{disc}</g>'


def places(scene: Scene, areas: dict[Box, Rect]) -> list[tuple[Rect, list[Box]]]:
    """Changed boxes that are joined or replace each other are one place, up to a screenful."""
    incoming: dict[Box, list[Wire]] = {}
    for wire in scene.wires:
        incoming.setdefault(wire.user, []).append(wire)
    found: list[tuple[Rect, list[Box]]] = []
    folds: list[tuple[Rect, list[Box]]] = []
    place_of: dict[Box, int] = {}
    for box, area in sorted(areas.items(), key=lambda pair: (pair[1].y, pair[1].x)):
        wires = incoming.get(box, ())
        if not box.change and not any(w.change and not w.source.change for w in wires):
            continue
        if isinstance(box.card, Fold):
            # A fold that only takes the edges of a change above it is no place of its own.
            if any(box.card.counts[1:4]) or not any(wire.source in place_of for wire in wires):
                folds.append((area, [box]))
            continue
        if box.is_frame and isinstance(box.card, Op):
            if not is_edited(box.card.item):
                continue
            area = area._replace(height=box.card.height)
        joined = [wire.source for wire in wires if wire.change or wire.source.change]
        for index in (place_of[source] for source in joined if source in place_of):
            both = _around(found[index][0], area)
            if both.width <= _SCREEN.width and both.height <= _SCREEN.height:
                found[index] = both, [*found[index][1], box]
                break
        else:
            index = len(found)
            found.append((area, [box]))
        place_of[box] = index
        place_of.update((source, index) for source in joined if not source.change)
    return found + folds


def is_edited(item: Item) -> bool:
    """Whether its own box changed, apart from the subgraphs in it."""
    return any(member.change or member.rewired for member in item.members())


def _around(a: Rect, b: Rect) -> Rect:
    x, y = min(a.x, b.x), min(a.y, b.y)
    return Rect(
        x, y, max(a.x + a.width, b.x + b.width) - x, max(a.y + a.height, b.y + b.height) - y
    )


def _grown(area: Rect, by: int) -> Rect:
    return Rect(area.x - by, area.y - by, area.width + 2 * by, area.height + 2 * by)
