"""A tile: the content of one open group as sizes and connections, with no text in it."""

from typing import NamedTuple

from graphscope.drawing.picture import Rect

BORDER = -1
"""In place of a block: the tile's top edge for a source, its bottom edge for a target."""
ANYWHERE = -1
"""In place of a port: the router chooses the spot."""
STEM_GAP = 14
"""Between the nets that leave one block side by side."""


class Block(NamedTuple):
    width: int
    """Of all the room that it needs, its label included. It is centred in that room."""
    height: int
    tail: int = 0
    """The room under it for its label."""
    reach: int = 0
    """How far from its centre an edge may land."""
    arrow: bool = True
    aside: bool = False
    """Whether it goes under the flow, having no part in it."""
    entries: tuple[int, ...] = ()
    exits: tuple[int, ...] = ()
    """The ports of an open group, as offsets from its centre."""


class End(NamedTuple):
    block: int
    port: int = ANYWHERE


class Net(NamedTuple):
    """One value on its way to all its readers: they share a trunk."""

    source: End
    targets: tuple[End, ...]
    drawn: bool = True
    """False for a net that only keeps its source above its target."""


class Tile(NamedTuple):
    """Equal tiles have one layout. Blocks are in topological order."""

    blocks: tuple[Block, ...]
    nets: tuple[Net, ...]


class Route(NamedTuple):
    """SVG path data."""

    line: str
    tips: str
    bounds: Rect


class Layout(NamedTuple):
    width: int
    height: int
    anchors: tuple[tuple[int, int], ...]
    """The middle of each block's top edge."""
    routes: dict[int, Route]
    entries: dict[int, int]
    exits: dict[int, int]
    """Where nets cross the top and the bottom edge. All three are by the net's index."""
    vertices: list[tuple[int, int, int]]
    """The rank, x and width of each block, and then of each lane."""
    hops: list[tuple[int, int, int, int, int]]
    """The net, the upper and the lower vertex, and the x on each: what the routes are made of."""
    rows: list[tuple[int, int]]
    """The top and the bottom of each rank."""
