"""A picture as a page holds it: a tile for how it opens, and one for each way to change a box.

Python paints and lays out every tile. widgets/src/offline/ puts them together.
"""

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.reports.overlays import Overlay
from graphscope.drawing.layout.placing import place
from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.scene.composing import compose
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.scene import Box, Scene
from graphscope.drawing.scene.union import Item, Level
from graphscope.drawing.view import View
from graphscope.explorer.offline.geometry import CHANGES, box_numbers, geometry, geometry_key
from graphscope.explorer.offline.paintings import Paintings, StoredBox
from graphscope.explorer.offline.pool import ALL_NUMBERS, Pool, differences
from graphscope.explorer.offline.shortcut import Shortcut
from graphscope.explorer.offline.variants import Variant, links_leaving, variants
from graphscope.explorer.spans import Json


class Tiles:
    def __init__(self) -> None:
        self._paintings = Paintings()
        self.pools = {"tiles": Pool(ALL_NUMBERS), "geometries": Pool(), **self._paintings.pools}
        self.solver = Solver()
        self.swatches: set[Swatch] = set()
        """Those that occur in any tile."""
        self._geometries = Shortcut(self._geometry)
        self._variant_tiles = Shortcut(self._variant_tile)

    def picture(self, level: Level, view: View) -> int:
        """Gives the number of its outermost tile."""
        scene = compose(level, view)
        return self._tile(scene, scene.root, view.overlay)

    def _tile(self, scene: Scene, top: Box, overlay: Overlay | None) -> int:
        boxes = list(top.walk())
        numbers = box_numbers(scene, boxes)
        key = geometry_key(scene, boxes, numbers)
        stored_geometry = self._geometries.take(key, scene, top, numbers)
        self.swatches |= scene.swatches
        stored_boxes = [self._paintings.add(box, overlay) for box in boxes]

        leaving = links_leaving(scene)
        variants_by_box = {}
        for number, box in enumerate(boxes[1:], 1):
            if found := variants(box, leaving):
                stored = stored_boxes[number]
                variants_by_box[number] = [
                    self._variant(box, stored, way, overlay) for way in found
                ]

        links = [link for wire in scene.wires if wire.drawn for link in wire.links]
        record = {
            "geometry": stored_geometry,
            "paintings": differences([stored.painting for stored in stored_boxes]),
            "paths": differences([stored.path for stored in stored_boxes]),
            "values": differences([link.source.position for link in links]),
            "changes": [CHANGES.index(link.change) for link in links],
            "variants": variants_by_box,
        }
        return self.pools["tiles"].add(record)

    def _variant(
        self, box: Box, stored: StoredBox, variant: Variant, overlay: Overlay | None
    ) -> Json:
        """Most steps leave the subgraphs in an op alone, so those are drawn once for all steps."""
        if variant.compose is None:
            return {"opened": variant.opened, "tile": None}
        key = None
        if overlay is None and isinstance(box.part, Item) and box.part.levels():
            subgraphs = tuple(map(_as_drawn, box.part.levels()))
            key = stored, variant.opened, subgraphs
        return {"opened": variant.opened, "tile": self._variant_tiles.take(key, variant, overlay)}

    def _variant_tile(self, variant: Variant, overlay: Overlay | None) -> int:
        assert variant.compose is not None
        scene = variant.compose()
        return self._tile(scene, scene.root.children[0], overlay)

    def _geometry(self, scene: Scene, top: Box, numbers: dict[Box, int]) -> int:
        """Where a tile's boxes and edges are. Like layers share it."""
        # Each tile has the time of a picture. Once Graphviz has failed, it is not asked again.
        if self.solver.notice is None:
            self.solver = Solver()
        placing = place(scene, self.solver, top)
        return self.pools["geometries"].add(geometry(scene, placing, numbers))


def _as_drawn(level: Level) -> Level:
    """The diff of a graph with itself is drawn like that graph."""
    if isinstance(level.subject, Diff) and level.subject.before is level.subject.after:
        return level._replace(subject=level.subject.after)
    return level
