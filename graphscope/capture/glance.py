"""Tells at a glance that a live graph is as it was when last read, which most often it is."""

import operator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from torch import fx
from torch._subclasses.fake_tensor import FakeTensor

from graphscope.capture.meta import Sighting, same_items
from graphscope.model import Node

_fields_of = operator.attrgetter("name", "op", "target", "_args", "_kwargs")
_meta_of = operator.attrgetter("meta")
_state_of = operator.attrgetter("_version", "dtype")


def parts_of(nodes: list[fx.Node]) -> list[Any]:
    """Every object that makes up these nodes. FX replaces arguments, and never edits them."""
    metas = list(map(_meta_of, nodes))
    return [
        *nodes,
        *chain.from_iterable(map(_fields_of, nodes)),
        *chain.from_iterable(metas),
        *chain.from_iterable(map(dict.values, metas)),
        *map(len, metas),
    ]


@dataclass(slots=True)
class Glance:
    """One reading of a live graph. It holds the graph, so it is dropped when the step ends."""

    parts: list[Any]
    """The live nodes come first."""
    size: int
    ids: tuple[int, ...]
    nodes: list[Node] = field(default_factory=list)
    outside: list[int] = field(default_factory=list)
    """The positions of nodes that stand for something outside the graph: a weight, a module."""
    volatile: set[int] = field(default_factory=set)
    """The positions of nodes whose meta has to be read to be sure of it."""
    _containers: list[Any] = field(default_factory=list)
    _copies: list[Any] = field(default_factory=list)
    _values: list[Any] = field(default_factory=list)
    _states: list[Any] = field(default_factory=list)

    def note(self, position: int, value: object, seen: Sighting) -> None:
        """`value` is the node's `meta["val"]`."""
        self._containers += seen.containers
        self._copies += seen.copies
        if type(value) is FakeTensor and not value.is_inference():
            self._values.append(value)
            self._states.append(_state_of(value))
        elif value is not None:
            self.volatile.add(position)
        if seen.volatile:
            self.volatile.add(position)

    def holds_for(self, parts: list[Any]) -> bool:
        return (
            len(parts) == len(self.parts)
            and all(map(operator.is_, parts, self.parts))
            and same_items(self._containers, self._copies)
            and list(map(_state_of, self._values)) == self._states
        )
