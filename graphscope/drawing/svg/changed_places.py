"""Finds the places in a picture of a diff that "next change" visits."""

from dataclasses import dataclass

from graphscope.drawing.picture import Rect
from graphscope.drawing.scene.scene import Box, Scene, Wire
from graphscope.drawing.scene.shapes import Fold, Op
from graphscope.drawing.scene.union import Item

_SCREEN = Rect(0, 0, 900, 560)


@dataclass(eq=False)
class ChangedPlace:
    area: Rect
    boxes: list[Box]

    def has_room_for(self, area: Rect) -> bool:
        both = self.area.union(area)
        return both.width <= _SCREEN.width and both.height <= _SCREEN.height


def changed_places(scene: Scene, areas: dict[Box, Rect]) -> list[ChangedPlace]:
    """Changed boxes that are joined or replace each other are one place, up to a screenful.

    The places are in reading order, and the folds that hide more changes come after them.
    """
    incoming: dict[Box, list[Wire]] = {}
    for wire in scene.wires:
        incoming.setdefault(wire.user, []).append(wire)
    changed = [box for box in areas if box.change or _is_rewired(incoming.get(box, []))]
    changed.sort(key=lambda box: (areas[box].y, areas[box].x))

    places = []
    folds = []
    place_of: dict[Box, ChangedPlace] = {}
    for box in changed:
        area = areas[box]
        wires = incoming.get(box, [])
        if isinstance(box.shape, Fold):
            # A fold that only takes the edges of a change above it is no place of its own.
            follows_a_place = any(wire.source in place_of for wire in wires)
            if box.shape.counts.has_changed_nodes or not follows_a_place:
                folds.append(ChangedPlace(area, [box]))
            continue
        if box.is_frame and isinstance(box.shape, Op):
            if not is_edited(box.shape.item):
                continue
            area = area._replace(height=box.shape.height)

        sources = [wire.source for wire in wires if wire.change or wire.source.change]
        above = [place_of[source] for source in sources if source in place_of]
        place = next((other for other in above if other.has_room_for(area)), None)
        if place is None:
            place = ChangedPlace(area, [])
            places.append(place)
        place.area = place.area.union(area)
        place.boxes.append(box)
        place_of[box] = place
        # A node and its replacement read the same unchanged source, which thus joins them.
        for source in sources:
            if not source.change:
                place_of[source] = place
    return places + folds


def _is_rewired(incoming: list[Wire]) -> bool:
    return any(wire.change and not wire.source.change for wire in incoming)


def is_edited(item: Item) -> bool:
    """Whether its own box changed, not counting the subgraphs in it."""
    return any(member.change or member.rewired for member in item.members())
