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
    """The room that it needs, its label included. It is centred in that room."""
    height: int
    tail: int = 0
    """The room under it for its label."""
    reach: int = 0
    """How far from its centre an edge may land."""
    arrow: bool = True
    """Whether the edges that land on it have arrowheads."""
    below_flow: bool = False
    """Whether it goes under the other blocks if no edge reaches it."""
    entries: tuple[int, ...] = ()
    exits: tuple[int, ...] = ()
    """The ports of an open group, as offsets from its centre."""


class End(NamedTuple):
    """Where a net starts or ends: the index of a block, and that of one of its ports."""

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
    """One net as SVG path data: its line, and its arrowheads."""

    line: str
    tips: str
    bounds: Rect


class Point(NamedTuple):
    x: int
    y: int


class Vertex(NamedTuple):
    """A block, or a lane in which a net passes a rank."""

    rank: int
    x: int
    width: int


class RoutePiece(NamedTuple):
    """A piece of a route, from a vertex to one in the next rank."""

    net: int
    upper: int
    lower: int
    start_x: int
    end_x: int


class RankExtent(NamedTuple):
    top: int
    bottom: int


class Layout(NamedTuple):
    width: int
    height: int
    anchors: tuple[Point, ...]
    """The middle of each block's top edge."""
    routes: dict[int, Route]
    """By the index of the net."""
    entries: dict[int, int]
    """For each net that crosses the top edge, the x at which it does."""
    exits: dict[int, int]
    """The same for the bottom edge."""
    vertices: list[Vertex]
    """The blocks, and then the lanes."""
    segments: list[RoutePiece]
    ranks: list[RankExtent]
