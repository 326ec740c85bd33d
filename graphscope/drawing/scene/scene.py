"""What is to be drawn: boxes in frames, and wires between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from graphscope.drawing.scene.grouping import Group
from graphscope.drawing.scene.level_plan import LevelPlan
from graphscope.drawing.scene.palette import Swatch
from graphscope.drawing.scene.shapes import Shape
from graphscope.drawing.scene.union import Change, Item, Level, Link

ShapeKind: TypeAlias = Literal["node", "badge", "stub", "fold"]
FrameKind: TypeAlias = Literal[
    "module", "partition", "band", "run", "list", "graph", "host", "root"
]
"""The kinds of group, a subgraph, an op in which subgraphs are open, and the whole picture."""


@dataclass(slots=True, eq=False)
class Box:
    """An element with its place in the nesting: a shape, a frame around others, or both."""

    parent: "Box | None"
    shape: Shape | None = None
    kind: ShapeKind | FrameKind = "node"
    change: Change = None
    below_flow: bool = False
    """Whether it goes under the other boxes if no wire reaches it."""
    label: tuple[str, ...] = ()
    """The lines that stand by the wires that leave it."""
    children: "list[Box]" = field(default_factory=list)
    key: str = ""
    title: str = ""
    hue: str | None = None
    part: Item | Group | Level | None = None
    """What it stands for."""
    item: Item | None = None
    """The `get_attr` of a frame that shows a subgraph."""
    plan: LevelPlan | None = None
    """Set on a frame that holds a whole level."""

    @property
    def is_frame(self) -> bool:
        return self.shape is None or self.kind == "host"

    def walk(self) -> "Iterator[Box]":
        """Itself and all boxes in it, each frame before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    def outwards(self) -> "list[Box]":
        """Itself and the frames around it, innermost first."""
        boxes = [self]
        while boxes[-1].parent is not None:
            boxes.append(boxes[-1].parent)
        return boxes


class Wire(NamedTuple):
    source: Box
    user: Box
    change: Change
    drawn: bool = True
    """False for a wire that only keeps its source above its user."""
    links: Sequence[Link] = ()
    """The values that it carries."""

    def crossings(self) -> "Iterator[Crossing]":
        """First the innermost frame that holds both ends, then those that it leaves and enters."""
        leaves = self.source.outwards()
        enters = self.user.outwards()
        while leaves[-1] is enters[-1]:
            shared = leaves.pop()
            enters.pop()
        yield Crossing(shared, leaves[-1], enters[-1])
        for inner, frame in pairwise(leaves):
            yield Crossing(frame, inner, None)
        for inner, frame in pairwise(enters):
            yield Crossing(frame, None, inner)


class Crossing(NamedTuple):
    """The way of a wire through one frame, between two of its children. None is its border."""

    frame: Box
    source: Box | None
    target: Box | None


@dataclass
class Scene:
    root: Box
    wires: list[Wire] = field(default_factory=list)
    hiding: dict[str, Box] = field(default_factory=dict)
    """For each marked path, the innermost box that is drawn around it."""
    swatches: set[Swatch] = field(default_factory=set)
