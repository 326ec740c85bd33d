"""A picture as a page holds it: a tile for how it opens, and one for each way to change a box.

Python paints and lays out every tile. widgets/src/offline/ puts them together.
"""

from collections.abc import Hashable, Iterator

from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.draw import start
from graphscope.drawing.layout.placing import Placed, Placing, block, place, title_width
from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.picture import Picture, Rect
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.scene import Box, Scene, Wire, compose
from graphscope.drawing.scene.shapes import Fold, Op
from graphscope.drawing.scene.text import PAD
from graphscope.drawing.scene.union import Change, Item, Level
from graphscope.drawing.svg import painting
from graphscope.drawing.svg.overlays import paint_overlay
from graphscope.drawing.view import View
from graphscope.explorer.offline.pool import ALL_NUMBERS, NUMBERED_NAMES, Pool, differences
from graphscope.explorer.offline.variants import variants
from graphscope.explorer.spans import Json
from graphscope.model import Graph

TITLE_X, WIDTH, HEIGHT = (at * 10**13 for at in (7, 8, 9))
"""What can grow is painted at this size, and the browser puts in the real one."""
CHANGES: dict[Change, int] = {None: 0, "added": 1, "removed": 2, "changed": 3}


class Tiles:
    def __init__(self) -> None:
        self.pools = {
            "tiles": Pool(ALL_NUMBERS),
            "shapes": Pool(),
            "figures": Pool(NUMBERED_NAMES),
        }
        self.solver = Solver()
        self._overlay: Overlay | None = None
        self._shapes: dict[Hashable, tuple[int, float]] = {}
        self._hosts: dict[Hashable, tuple[int, set[Change | Swatch]]] = {}

    def picture(self, level: Level, view: View) -> tuple[int, Picture]:
        """Its first tile, and a blank of any height with a legend for all that can be opened."""
        scene, shown = compose(start(level, view), view), set[Change | Swatch]()
        self._overlay = view.overlay
        tile = self._tile(scene, scene.root, shown)
        changes = {change for change in CHANGES if change in shown}
        swatches = (each for each in shown if isinstance(each, Swatch))
        legend = painting.legend(changes, swatches, view.overlay)
        width = self._shape(scene, list(_boxes(scene.root)))[1]
        return tile, Picture(width, HEIGHT, (), {}, {}, {}, (), (), legend=legend)

    def _tile(self, scene: Scene, top: Box, shown: set[Change | Swatch]) -> int:
        boxes = list(_boxes(top))
        wires = [wire for wire in scene.wires if wire.drawn]
        shape, _ = self._shape(scene, boxes)
        figures = [self._figure(box, shown) for box in boxes]
        links = [4 * item.position + CHANGES[change] for w in wires for item, change in w.links]
        shown.update(scene.swatches, [wire.change for wire in wires])
        changeable = []
        for at, box in enumerate(boxes[1:], 1):
            choices = []
            for opened, make in variants(box, scene):
                key = None if self._overlay else _subgraphs(box, figures[at], opened)
                if make and key in self._hosts:
                    tile, inside = self._hosts[key]
                elif make:
                    other, inside = make(), set[Change | Swatch]()
                    tile = self._tile(other, other.root.children[0], inside)
                    if key:
                        self._hosts[key] = tile, inside
                shown.update(inside if make else ())
                choices.append((opened, tile if make else None))
            changeable += [(at, choices)] if choices else []
        return self.pools["tiles"].add(
            [shape, differences(figures), differences(links), changeable]
        )

    def _figure(self, box: Box, shown: set[Change | Swatch]) -> int:
        if box.kind == "root":
            return self.pools["figures"].add(["", None, [], []])
        figure = painting.paint_box(box, (WIDTH, HEIGHT, TITLE_X) if box.is_frame else None)
        figure.markup += paint_overlay(box, self._overlay) if self._overlay else ""
        nodes = [(item.path, item.change == "removed", area) for item, area in figure.nodes]
        shown.update([item.change for item, _ in figure.nodes], [box.change])
        return self.pools["figures"].add([figure.markup, painting.shade(box), nodes, figure.groups])

    def _shape(self, scene: Scene, boxes: list[Box]) -> tuple[int, float]:
        """Where its boxes and edges are, whatever the boxes say, and its width. Layers share it."""
        numbers = {box: at for at, box in enumerate(boxes)}
        wires = [
            (numbers.setdefault(source, len(numbers)), numbers.get(user), change, drawn, len(links))
            for source, user, change, drawn, links in scene.wires
        ]
        key = tuple(map(_outline, boxes)), tuple(wires)
        if key not in self._shapes:
            # Each tile has the time of a picture. Once Graphviz has failed, it is not asked again.
            self.solver = self.solver if self.solver.notice else Solver()
            placing = place(scene, self.solver, boxes[0])
            drawn = [wire for wire in scene.wires if wire.drawn]
            record = {
                "slots": list(_slots(scene, placing, numbers, drawn)),
                "wires": [(numbers[wire.source], len(wire.links)) for wire in drawn],
            }
            self._shapes[key] = self.pools["shapes"].add(record), placing.areas[boxes[0]].width
        return self._shapes[key]


def _boxes(box: Box) -> Iterator[Box]:
    yield box
    for child in box.children:
        yield from _boxes(child)


def _subgraphs(box: Box, figure: int, opened: tuple[str, ...]) -> Hashable:
    """All that decides an op's tile with subgraphs open in it. Steps mostly leave those alone."""
    if not isinstance(box.part, Item):
        return None
    levels = [
        (s if isinstance(s, Graph) else s.after if s.before is s.after else s, *rest)
        for s, *rest in box.part.levels()
    ]
    return (figure, box.label, opened, *levels) if levels else None


def _outline(box: Box) -> Hashable:
    """All that the layout, and the search for places with changes, read of a box."""
    card = box.card
    if card is None:
        return box.kind, title_width(box), box.aside, len(box.children)
    counted = isinstance(card, Fold) and any(card.counts[1:4])
    edited = bool(box.children) and isinstance(card, Op) and painting.is_edited(card.item)
    return box.kind, card[:2], box.change, box.aside, box.label, len(box.children), counted, edited


def _slots(
    scene: Scene, placing: Placing, numbers: dict[Box, int], wires: list[Wire]
) -> Iterator[Json]:
    places = painting.places(scene, placing.areas)
    place_of = {box: at for at, (_, members) in enumerate(places, 1) for box in members}
    for box, (_, _, w, h) in placing.areas.items():
        stems = placing.stems.get(box, 0)
        room = block(box, int(w), int(h), stems)
        slot = {
            "kind": box.kind,
            "size": (w, h),
            "room": (room.width, h + room.tail),
            "head": box.card and box.card.height,
            "place": place_of.get(box),
            "labels": list(painting.labels(box, Rect(-(w // 2), -h, w, h), stems)),
        }
        placed = placing.frames.get(box)
        yield slot | {"frame": _frame(box, placed, numbers, wires)} if placed else slot


def _frame(frame: Box, placed: Placed, numbers: dict[Box, int], wires: list[Wire]) -> Json:
    layout = placed.layout
    nets = {signal[:2]: net for net, signal in enumerate(placed.signals) if signal.drawn}
    child_of = {box: at for at, child in enumerate(frame.children) for box in _boxes(child)}
    arriving: dict[tuple[int | None, int | None], list[int]] = {}
    for at, wire in enumerate(wires):
        if (end := child_of.get(wire.user)) != child_of.get(wire.source):
            arriving.setdefault((nets.get((wire.source, wire.change)), end), []).append(at)
    last = len(layout.rows) - 1
    hops = [
        (*hop, arriving.get((hop[0], None if layout.vertices[hop[2]][0] == last else hop[2]), []))
        for hop in layout.hops
    ]
    return {
        "children": [numbers[child] for child in frame.children],
        "origin": (placed.left, placed.top),
        "title": (placed.title_x, frame.card.width - PAD if frame.card else title_width(frame)),
        "anchors": layout.anchors,
        "vertices": layout.vertices,
        "rows": layout.rows,
        "hops": hops,
        "edges": list(painting.edges(placed)),
    }
