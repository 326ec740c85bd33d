"""Lays out a scene from its innermost frames outwards, each frame as one tile."""

from collections import Counter
from typing import NamedTuple

from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.layout.tile import ANYWHERE, BORDER, STEM_GAP, Block, End, Layout, Net, Tile
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.scene import Box, Scene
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


class Placed(NamedTuple):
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
    frames: dict[Box, Placed]
    stems: dict[Box, int]
    """How many signals leave each box."""
    areas: dict[Box, Rect]


def place(scene: Scene, solver: Solver, top: Box) -> Placing:
    """Lays out `top` and all that is in it."""
    ends = _ends_by_frame(scene)
    stems = Counter(box for box, _ in {(w.source, w.change) for w in scene.wires if w.drawn})
    frames: dict[Box, Placed] = {}
    for batch in _innermost_first(top) if top.is_frame else ():
        tiles = [_tile(frame, ends.get(frame, {}), frames, stems) for frame in batch]
        for frame, layout in zip(batch, solver.lay_out(tiles), strict=True):
            frames[frame] = _framed(frame, layout, list(ends.get(frame, {})))
    areas: dict[Box, Rect] = {}

    def visit(box: Box, middle: float | None, y: float) -> None:
        placed = frames.get(box)
        size = placed or box.card
        assert size is not None
        x = 0 if middle is None else middle - size.width // 2
        areas[box] = Rect(x, y, size.width, size.height)
        if placed:
            for child, (across, down) in zip(box.children, placed.layout.anchors, strict=False):
                visit(child, x + placed.left + across, y + placed.top + down)

    visit(top, None, 0)
    return Placing(frames, stems, areas)


def frame_title(frame: Box) -> str:
    return short(frame.title, _LONGEST_TITLE)


def title_width(frame: Box) -> int:
    return 14 + width(frame_title(frame), HEADER)


def label_offset(box: Box, stems: int) -> int:
    """From the middle of a box to the start of its label."""
    if box.kind == "badge" and box.card is not None:
        return box.card.width // 2 + LABEL_GAP
    return max(stems - 1, 0) * STEM_GAP // 2 + LABEL_GAP


_Ends = dict[Signal, dict[Box | None, None]]
"""For each signal in a frame: the child that it comes from, then those that it goes to.

None is the frame's border; since a signal cannot both come from it and go to it, one key serves.
"""


def _ends_by_frame(scene: Scene) -> dict[Box, _Ends]:
    ends: dict[Box, _Ends] = {}

    def connect(frame: Box | None, signal: Signal, start: Box | None, end: Box | None) -> None:
        assert frame is not None
        ends.setdefault(frame, {}).setdefault(signal, {start: None})[end] = None

    for source, user, change, drawn, _ in scene.wires:
        signal = Signal(source, change, drawn)
        up, down = _ancestry(source), _ancestry(user)
        while up[-1] is down[-1]:
            up.pop()
            down.pop()
        connect(up[-1].parent, signal, up[-1], down[-1])
        if drawn:
            for box in up[:-1]:
                connect(box.parent, signal, box, None)
            for box in down[:-1]:
                connect(box.parent, signal, None, box)
    return ends


def _ancestry(box: Box) -> list[Box]:
    return [box, *_ancestry(box.parent)] if box.parent else [box]


def _innermost_first(root: Box) -> list[list[Box]]:
    batches: list[list[Box]] = []

    def visit(frame: Box) -> int:
        inner = [visit(box) for box in frame.children if box.is_frame]
        height = 1 + max(inner, default=-1)
        if height == len(batches):
            batches.append([])
        batches[height].append(frame)
        return height

    visit(root)
    return batches


def _tile(frame: Box, ends: _Ends, frames: dict[Box, Placed], stems: dict[Box, int]) -> Tile:
    blocks = []
    entry: dict[tuple[Box, Signal], int] = {}
    exit_: dict[tuple[Box, Signal], int] = {}
    for box in frame.children:
        if box.card is not None:
            size = frames.get(box, box.card)
            blocks.append(block(box, size.width, size.height, stems.get(box, 0)))
            continue
        placed = frames[box]
        offsets = []
        for ports, xs in ((entry, placed.layout.entries), (exit_, placed.layout.exits)):
            ports.update(((box, placed.signals[net]), port) for port, net in enumerate(xs))
            offsets.append(tuple(placed.left + x - placed.width // 2 for x in xs.values()))
        blocks.append(
            Block(
                placed.width, placed.height, aside=box.aside, entries=offsets[0], exits=offsets[1]
            )
        )
    index: dict[Box | None, int] = {box: i for i, box in enumerate(frame.children)}
    index[None] = BORDER

    def end(box: Box | None, signal: Signal, ports: dict[tuple[Box, Signal], int]) -> End:
        return End(index[box], ports.get((box, signal), ANYWHERE) if box and ports else ANYWHERE)

    nets = []
    for signal, (source, *targets) in ends.items():
        readers = tuple(end(target, signal, entry) for target in targets)
        nets.append(Net(end(source, signal, exit_), readers, signal.drawn))
    return Tile(tuple(blocks), tuple(nets))


def block(box: Box, w: int, h: int, stems: int) -> Block:
    room = 2 * max((label_offset(box, stems) + width(line, CODE) for line in box.label), default=0)
    badge = box.kind == "badge"
    return Block(
        max(w, -(-room // 10) * 10),
        h,
        max(0, len(box.label) * LABEL_LINE + 5 - h * badge) if box.label else 0,
        12 if badge else min(w // 2 - 18, max(30, w // 4)),
        arrow=not badge,
        aside=box.aside,
    )


def _framed(frame: Box, layout: Layout, signals: list[Signal]) -> Placed:
    left = right = MARGIN
    top, title_x, least = HEADER_HEIGHT, PAD, 0
    if frame.kind == "root":
        top = MARGIN
    elif frame.card is not None:
        least, top = frame.card.width, frame.card.height
        left = right = 6
    else:
        # The title takes the first stretch of the header that no edge comes down through.
        need = title_width(frame)
        least = need + 2 * PAD
        entries = sorted(layout.entries.values())
        starts = [PAD - left, *(x + PAD for x in entries)]
        stops = [*entries, layout.width + right]
        free = [a for a, b in zip(starts, stops, strict=True) if b - a >= need + 6]
        if entries and free:
            title_x = free[0] + left
        elif entries and entries[0] < layout.width - entries[-1]:
            title_x = left + starts[-1]
            right = starts[-1] + need + 6 - layout.width
        elif entries:
            left = need + PAD + 6 - entries[0]
            right = max(right, min(left, 3 * MARGIN))
    spare = max(0, least - left - layout.width - right)
    w = left + layout.width + right + spare
    bottom = 6 if frame.card else MARGIN
    return Placed(
        w + w % 2, top + layout.height + bottom, left + spare // 2, top, layout, signals, title_x
    )
