"""Lays out a scene from its innermost frames outwards, each frame as one tile."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.layout.tile import ANYWHERE, BORDER, STEM_GAP, Block, End, Layout, Net, Tile
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.scene import Box, Scene
from graphscope.drawing.scene.shapes import Badge, Shape, rounded_up
from graphscope.drawing.scene.text import CODE, HEADER, PAD, short, width
from graphscope.drawing.scene.union import Change

HEADER_HEIGHT = 28
MARGIN = 14
LABEL_GAP = 7
LABEL_LINE = 12
_LONGEST_TITLE = 64


class Signal(NamedTuple):
    """All the wires of one kind that leave a box."""

    source: Box
    change: Change
    drawn: bool


@dataclass(slots=True)
class _Passage:
    """The way of one signal through one frame, between its children. None is the frame's border."""

    source: Box | None
    targets: dict[Box | None, None] = field(default_factory=dict)
    """An ordered set."""


class PlacedFrame(NamedTuple):
    """A frame's size, and the place of its tile within it."""

    width: int
    height: int
    left: int
    top: int
    layout: Layout
    signals: list[Signal]
    """One for each of the tile's nets."""
    title_x: int


class Placing(NamedTuple):
    frames: dict[Box, PlacedFrame]
    stems: Counter[Box]
    """How many signals leave each box."""
    areas: dict[Box, Rect]


def place(scene: Scene, solver: Solver, top: Box) -> Placing:
    """Lays out `top` and all that is in it."""
    passages = _passages_by_frame(scene)
    drawn_signals = {Signal(wire.source, wire.change, True) for wire in scene.wires if wire.drawn}
    stems = Counter(signal.source for signal in drawn_signals)
    placing = Placing(frames={}, stems=stems, areas={})
    for batch in _innermost_first(top):
        tiles = [_tile(frame, passages[frame], placing) for frame in batch]
        for frame, layout in zip(batch, solver.lay_out(tiles), strict=True):
            placing.frames[frame] = _framed(frame, layout, list(passages[frame]))
    _note_areas(placing, top, _size(placing, top).width // 2, 0)
    return placing


def _size(placing: Placing, box: Box) -> PlacedFrame | Shape:
    """Whichever has the box's width and height. An op grows while a subgraph is open in it."""
    if box in placing.frames:
        return placing.frames[box]
    assert box.shape is not None
    return box.shape


def _note_areas(placing: Placing, box: Box, middle: int, top: int) -> None:
    size = _size(placing, box)
    left = middle - size.width // 2
    placing.areas[box] = Rect(left, top, size.width, size.height)
    if isinstance(size, PlacedFrame):
        for child, anchor in zip(box.children, size.layout.anchors, strict=True):
            _note_areas(placing, child, left + size.left + anchor.x, top + size.top + anchor.y)


def frame_title(frame: Box) -> str:
    return short(frame.title, _LONGEST_TITLE)


def title_width(frame: Box) -> int:
    return 14 + width(frame_title(frame), HEADER)


def label_offset(box: Box, stems: int) -> int:
    """From the middle of a box to the start of its label."""
    if isinstance(box.shape, Badge):
        return box.shape.width // 2 + LABEL_GAP
    return max(stems - 1, 0) * STEM_GAP // 2 + LABEL_GAP


def _passages_by_frame(scene: Scene) -> defaultdict[Box, dict[Signal, _Passage]]:
    passages: defaultdict[Box, dict[Signal, _Passage]] = defaultdict(dict)
    for wire in scene.wires:
        signal = Signal(wire.source, wire.change, wire.drawn)
        for frame, source, target in wire.crossings():
            if signal not in passages[frame]:
                passages[frame][signal] = _Passage(source)
            passages[frame][signal].targets[target] = None
            if not wire.drawn:
                break  # It only orders two siblings.
    return passages


def _innermost_first(top: Box) -> list[list[Box]]:
    """The frames in batches, so that a frame comes in a later batch than all that it holds."""
    batches: list[list[Box]] = []

    def add(frame: Box) -> int:
        inner_batches = [add(box) for box in frame.children if box.is_frame]
        batch = 1 + max(inner_batches, default=-1)
        if batch == len(batches):
            batches.append([])
        batches[batch].append(frame)
        return batch

    if top.is_frame:
        add(top)
    return batches


def _tile(frame: Box, passages: dict[Signal, _Passage], placing: Placing) -> Tile:
    blocks = []
    entry_ports: dict[Box, dict[Signal, int]] = {}
    exit_ports: dict[Box, dict[Signal, int]] = {}
    for box in frame.children:
        size = _size(placing, box)
        if box.shape is not None:
            blocks.append(block(box, size.width, size.height, placing.stems[box]))
        else:
            group = placing.frames[box]
            blocks.append(_group_block(box, group))
            entry_ports[box] = _port_numbers(group, group.layout.entries)
            exit_ports[box] = _port_numbers(group, group.layout.exits)
    numbers = {box: number for number, box in enumerate(frame.children)}

    def end(box: Box | None, signal: Signal, ports: dict[Box, dict[Signal, int]]) -> End:
        if box is None:
            return End(BORDER)
        if box in ports:
            return End(numbers[box], ports[box].get(signal, ANYWHERE))
        return End(numbers[box])

    nets = []
    for signal, passage in passages.items():
        source = end(passage.source, signal, exit_ports)
        targets = tuple(end(target, signal, entry_ports) for target in passage.targets)
        nets.append(Net(source, targets, signal.drawn))
    return Tile(tuple(blocks), tuple(nets))


def _port_numbers(group: PlacedFrame, crossings: dict[int, int]) -> dict[Signal, int]:
    return {group.signals[net]: port for port, net in enumerate(crossings)}


def _group_block(box: Box, group: PlacedFrame) -> Block:
    """An open group, with a port wherever a net crosses its border."""
    from_centre = group.left - group.width // 2
    return Block(
        group.width,
        group.height,
        below_flow=box.below_flow,
        entries=tuple(from_centre + x for x in group.layout.entries.values()),
        exits=tuple(from_centre + x for x in group.layout.exits.values()),
    )


def block(box: Box, box_width: int, box_height: int, stems: int) -> Block:
    """The room for a box and its label. A badge has its label beside it, any other box below."""
    is_badge = box.kind == "badge"
    room = box_width
    tail = 0
    if box.label:
        label_end = label_offset(box, stems) + max(width(line, CODE) for line in box.label)
        room = max(box_width, rounded_up(2 * label_end))
        tail = len(box.label) * LABEL_LINE + 5
        if is_badge:
            tail = max(0, tail - box_height)
    reach = 12 if is_badge else min(box_width // 2 - 18, max(30, box_width // 4))
    return Block(room, box_height, tail, reach, arrow=not is_badge, below_flow=box.below_flow)


class _Margins(NamedTuple):
    """Between a frame's edges and its tile."""

    left: int = MARGIN
    right: int = MARGIN
    top: int = HEADER_HEIGHT
    bottom: int = MARGIN
    title_x: int = PAD


def _framed(frame: Box, layout: Layout, signals: list[Signal]) -> PlacedFrame:
    if frame.kind == "root":
        margins = _Margins(top=MARGIN)
        least_width = 0
    elif frame.shape is not None:
        margins = _Margins(left=6, right=6, top=frame.shape.height, bottom=6)
        least_width = frame.shape.width
    else:
        margins = _margins_for_title(title_width(frame), layout)
        least_width = title_width(frame) + 2 * PAD
    needed_width = margins.left + layout.width + margins.right
    spare = max(0, least_width - needed_width)
    return PlacedFrame(
        width=rounded_up(needed_width + spare, 2),
        height=margins.top + layout.height + margins.bottom,
        left=margins.left + spare // 2,
        top=margins.top,
        layout=layout,
        signals=signals,
        title_x=margins.title_x,
    )


def _margins_for_title(title: int, layout: Layout) -> _Margins:
    """The title takes the first stretch of the header that no edge comes down through.

    If none is long enough, the frame grows on the side that needs less. `title` is its width.
    """
    entries = sorted(layout.entries.values())
    if not entries:
        return _Margins()
    needed = title + 6
    starts = [PAD - MARGIN, *(x + PAD for x in entries)]
    stops = [*entries, layout.width + MARGIN]
    for start, stop in zip(starts, stops, strict=True):
        if stop - start >= needed:
            return _Margins(title_x=MARGIN + start)
    if entries[0] < layout.width - entries[-1]:
        return _Margins(right=starts[-1] + needed - layout.width, title_x=MARGIN + starts[-1])
    left = PAD + needed - entries[0]
    return _Margins(left=left, right=max(MARGIN, min(left, 3 * MARGIN)))
