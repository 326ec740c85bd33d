"""A picture as a page holds it: a tile for how it opens, and one for each way to change a box.

Python paints and lays out every tile. widgets/src/offline/ puts them together.
"""

from collections.abc import Hashable
from typing import NamedTuple

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.layout.placing import place
from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.picture import Picture
from graphscope.drawing.scene.composing import compose
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.scene import Box, Scene
from graphscope.drawing.scene.union import Change, Item, Level
from graphscope.drawing.svg import painting
from graphscope.drawing.svg.markup import Painted
from graphscope.drawing.view import View
from graphscope.explorer.offline.geometry import box_numbers, geometry, geometry_key
from graphscope.explorer.offline.pool import ALL_NUMBERS, NUMBERED_NAMES, Pool, differences
from graphscope.explorer.offline.variants import Variant, links_leaving, variants

OPEN_SIZE = painting.FrameSize(title_x=7 * 10**13, width=8 * 10**13, height=9 * 10**13)
"""What can grow is painted at this size, and the browser puts in the real one."""
CHANGES: tuple[Change, ...] = (None, "added", "removed", "changed")
"""The page has a change as its position here."""


class StoredPicture(NamedTuple):
    tile: int
    blank: Picture
    """It has the width, any height, and a legend for all that can be opened."""


class _StoredGeometry(NamedTuple):
    number: int
    width: float


class _StoredTile(NamedTuple):
    number: int
    width: float
    changes: set[Change]
    swatches: set[Swatch]
    """Those that occur in it or in any of its variants."""


class Tiles:
    def __init__(self) -> None:
        self.pools = {
            "tiles": Pool(ALL_NUMBERS),
            "geometries": Pool(),
            "paintings": Pool(NUMBERED_NAMES),
        }
        self.solver = Solver()
        self._geometries: dict[Hashable, _StoredGeometry] = {}
        self._opened_ops: dict[Hashable, _StoredTile] = {}

    def picture(self, level: Level, view: View) -> StoredPicture:
        scene = compose(level, view)
        tile = self._tile(scene, scene.root, view.overlay)
        blank = Picture(
            width=tile.width,
            height=OPEN_SIZE.height,
            parts=(),
            nodes={},
            removed={},
            groups={},
            changes=(),
            outline=(),
            legend=painting.legend(tile.changes, tile.swatches, view.overlay),
        )
        return StoredPicture(tile.number, blank)

    def _tile(self, scene: Scene, top: Box, overlay: Overlay | None) -> _StoredTile:
        boxes = list(top.walk())
        stored_geometry = self._geometry(scene, boxes)
        wires = [wire for wire in scene.wires if wire.drawn]
        changes = {wire.change for wire in wires}
        swatches = set(scene.swatches)

        paintings = []
        for box in boxes:
            painted = _painted(box, overlay)
            paintings.append(self._add_painting(box, painted))
            changes.add(box.change)
            changes.update(item.change for item, _ in painted.nodes)

        leaving = links_leaving(scene)
        variants_by_box: dict[int, list[object]] = {}
        for number, box in enumerate(boxes[1:], 1):
            for variant in variants(box, leaving.get(box, [])):
                tile = None
                if variant.compose is not None:
                    inner = self._variant_tile(box, paintings[number], variant, overlay)
                    tile = inner.number
                    changes |= inner.changes
                    swatches |= inner.swatches
                stored = {"opened": variant.opened, "tile": tile}
                variants_by_box.setdefault(number, []).append(stored)

        links = [link for wire in wires for link in wire.links]
        record = {
            "geometry": stored_geometry.number,
            "paintings": differences(paintings),
            "values": differences([link.source.position for link in links]),
            "changes": [CHANGES.index(link.change) for link in links],
            "variants": variants_by_box,
        }
        return _StoredTile(
            self.pools["tiles"].add(record), stored_geometry.width, changes, swatches
        )

    def _variant_tile(
        self, box: Box, its_painting: int, variant: Variant, overlay: Overlay | None
    ) -> _StoredTile:
        """Most steps leave the subgraphs in an op alone, so those are drawn once for all steps."""
        key = None
        if overlay is None and isinstance(box.part, Item) and box.part.levels():
            subgraphs = tuple(map(_as_drawn, box.part.levels()))
            key = its_painting, box.label, variant.opened, subgraphs
        if key in self._opened_ops:
            return self._opened_ops[key]
        assert variant.compose is not None
        scene = variant.compose()
        tile = self._tile(scene, scene.root.children[0], overlay)
        if key is not None:
            self._opened_ops[key] = tile
        return tile

    def _add_painting(self, box: Box, painted: Painted) -> int:
        nodes = [(item.path, item.change == "removed", area) for item, area in painted.nodes]
        record = {
            "markup": painted.markup,
            "minimapKind": painting.minimap_kind(box),
            "nodes": nodes,
            "groups": painted.groups,
        }
        return self.pools["paintings"].add(record)

    def _geometry(self, scene: Scene, boxes: list[Box]) -> _StoredGeometry:
        """Where a tile's boxes and edges are. Like layers share it."""
        numbers = box_numbers(scene, boxes)
        key = geometry_key(scene, boxes, numbers)
        if key not in self._geometries:
            # Each tile has the time of a picture. Once Graphviz has failed, it is not asked again.
            if self.solver.notice is None:
                self.solver = Solver()
            top = boxes[0]
            placing = place(scene, self.solver, top)
            number = self.pools["geometries"].add(geometry(scene, placing, numbers))
            self._geometries[key] = _StoredGeometry(number, placing.areas[top].width)
        return self._geometries[key]


def _painted(box: Box, overlay: Overlay | None) -> Painted:
    if box.kind == "root":
        return Painted("")
    return painting.paint_box(box, OPEN_SIZE if box.is_frame else None, overlay)


def _as_drawn(level: Level) -> Level:
    """The diff of a graph with itself is drawn like that graph."""
    if isinstance(level.subject, Diff) and level.subject.before is level.subject.after:
        return level._replace(subject=level.subject.after)
    return level
