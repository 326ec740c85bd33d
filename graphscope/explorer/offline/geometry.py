"""The geometry of a tile as the page holds it; widgets/src/offline/records.ts has its types."""

from collections.abc import Hashable
from typing import NamedTuple

from graphscope.drawing.layout.placing import PlacedFrame, Placing, Signal, block, title_width
from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.scene import Box, Scene, Wire
from graphscope.drawing.scene.shapes import Fold, Op
from graphscope.drawing.scene.text import PAD
from graphscope.drawing.scene.union import Change
from graphscope.drawing.svg import painting
from graphscope.drawing.svg.changed_places import changed_places, is_edited
from graphscope.explorer.spans import Json

CHANGES: tuple[Change, ...] = (None, "added", "removed", "changed")
"""The page has a change as its position here."""


class _Arrival(NamedTuple):
    """Where a signal ends within a frame: at a child, or with None at the frame's border."""

    frame: Box
    signal: Signal
    target: Box | None


def box_numbers(scene: Scene, boxes: list[Box]) -> dict[Box, int]:
    """The boxes of a tile in their order, and after them those that feed it from outside."""
    numbers = {box: number for number, box in enumerate(boxes)}
    for wire in scene.wires:
        numbers.setdefault(wire.source, len(numbers))
    return numbers


def geometry_key(scene: Scene, boxes: list[Box], numbers: dict[Box, int]) -> Hashable:
    """Equal for tiles that have the same geometry, whatever their boxes say."""
    wires = [
        (numbers[wire.source], numbers.get(wire.user), wire.change, wire.drawn, len(wire.links))
        for wire in scene.wires
    ]
    return tuple(map(_box_key, boxes)), tuple(wires)


def _box_key(box: Box) -> Hashable:
    """All that the layout, and the search for places with changes, read of a box."""
    shape = box.shape
    if shape is None:
        return box.kind, title_width(box), box.below_flow, len(box.children)
    has_own_change = False
    if isinstance(shape, Fold):
        has_own_change = shape.counts.has_changed_nodes
    elif isinstance(shape, Op) and box.children:
        has_own_change = is_edited(shape.item)
    size = shape.width, shape.height
    return box.kind, size, box.change, box.below_flow, box.label, len(box.children), has_own_change


def geometry(scene: Scene, placing: Placing, numbers: dict[Box, int]) -> Json:
    place_of = {}
    for number, place in enumerate(changed_places(scene, placing.areas)):
        place_of.update(dict.fromkeys(place.boxes, number))
    wires = [wire for wire in scene.wires if wire.drawn]
    arrivals: dict[_Arrival, list[int]] = {}
    for number, wire in enumerate(wires):
        signal = Signal(wire.source, wire.change, drawn=True)
        for crossing in wire.crossings():
            arrival = _Arrival(crossing.frame, signal, crossing.target)
            arrivals.setdefault(arrival, []).append(number)

    slots = []
    for box, area in placing.areas.items():
        slot = _slot(box, area, placing.stems[box])
        slot["place"] = place_of.get(box)
        if box in placing.frames:
            slot["frame"] = _frame(box, placing.frames[box], numbers, arrivals)
        slots.append(slot)
    return {"slots": slots, "wires": [_wire(wire, numbers) for wire in wires]}


def _wire(wire: Wire, numbers: dict[Box, int]) -> Json:
    change = CHANGES.index(wire.change)
    return {"source": numbers[wire.source], "links": len(wire.links), "change": change}


def _slot(box: Box, area: Rect, stems: int) -> Json:
    room = block(box, int(area.width), int(area.height), stems)
    from_bottom_middle = Rect(-(area.width // 2), -area.height, area.width, area.height)
    return {
        "kind": box.kind,
        "size": {"width": area.width, "height": area.height},
        "labelHeight": room.tail,
        "shapeHeight": None if box.shape is None else box.shape.height,
        "stems": stems,
        "labels": list(painting.labels(box, from_bottom_middle, stems)),
    }


def _frame(
    frame: Box, placed: PlacedFrame, numbers: dict[Box, int], arrivals: dict[_Arrival, list[int]]
) -> Json:
    layout = placed.layout
    segments = []
    for segment in layout.segments:
        signal = placed.signals[segment.net]
        wires: list[int] = []
        if segment.lower < len(frame.children):
            wires = arrivals.get(_Arrival(frame, signal, frame.children[segment.lower]), [])
        elif layout.vertices[segment.lower].rank == len(layout.ranks) - 1:
            wires = arrivals.get(_Arrival(frame, signal, None), [])
        segments.append(
            {
                "net": segment.net,
                "upper": segment.upper,
                "lower": segment.lower,
                "startX": segment.start_x,
                "endX": segment.end_x,
                "wires": wires,
            }
        )
    return {
        "children": [numbers[child] for child in frame.children],
        "origin": {"x": placed.left, "y": placed.top},
        "titleX": placed.title_x,
        "titleWidth": title_width(frame) if frame.shape is None else frame.shape.width - PAD,
        "tops": [anchor.y for anchor in layout.anchors],
        "vertices": [vertex._asdict() for vertex in layout.vertices],
        "ranks": [extent._asdict() for extent in layout.ranks],
        "segments": segments,
        "edges": list(painting.edges(placed)),
    }
