"""Tells at a reading that a live graph is as it was when last read, which most often it is."""

import operator
from collections.abc import Hashable
from itertools import chain
from typing import Any

from torch import fx

from graphscope.capture.snapshot.cache import version_of
from graphscope.model import Graph, Node

# FX replaces a node's arguments, and never edits them.
_fields_of = operator.attrgetter("name", "op", "target", "_args", "_kwargs", "meta")
_edits_of = operator.attrgetter("_version")
_dtype_of = operator.attrgetter("dtype")


class Editable:
    """The values in some nodes' meta that may be edited in place."""

    def __init__(self) -> None:
        self.dicts: list[dict[Any, Any]] = []
        self.lists: list[list[Any]] = []
        self.tensors: list[Any] = []
        self.volatile: set[int] = set()
        """The positions of nodes whose meta has to be read to be sure of it."""
        self._items: list[Any] = []
        self._state: object = None

    def seal(self) -> None:
        self._items, self._state = list(chain.from_iterable(self.lists)), self._now()

    def is_unedited(self) -> bool:
        same_items = all(map(operator.is_, chain.from_iterable(self.lists), self._items))
        return same_items and self._now() == self._state

    def _now(self) -> object:
        """Versions only grow, so that their sum stands for all of them."""
        try:
            edits = sum(map(_edits_of, self.tensors))
        except RuntimeError:  # Made in inference mode, a tensor has no version.
            return object()
        dtypes, versions = list(map(_dtype_of, self.tensors)), sum(map(version_of, self.dicts))
        return edits, dtypes, versions, sum(map(len, self.dicts)), list(map(len, self.lists))


class Reading:
    """One reading of a live graph. It holds the graph, so it is dropped when the step ends."""

    def __init__(self, live: list[fx.Node], ids: tuple[int, ...]) -> None:
        self.live, self.ids = live, ids
        self._fields = list(chain.from_iterable(map(_fields_of, live)))
        self.metas: list[dict[Any, Any]] = self._fields[5::6]
        ops = self._fields[1::6]
        others = [at for at, op in enumerate(ops) if op != "call_function"]
        self.inputs = [at for at in others if ops[at] == "placeholder"]
        self.attributes = [at for at in others if ops[at] in ("get_attr", "call_module")]
        self.editable = Editable()
        self.editable.dicts += self.metas
        self.nodes: list[Node] = []
        self.outside: dict[int, Any] = {}
        """By position, what the inputs and attributes stood for."""
        self.snapshot: Graph | None = None
        self.surroundings: Hashable = None
        """What went into `snapshot` beside the nodes."""

    def holds_for(self, live: list[fx.Node]) -> bool:
        return (
            live == self.live
            and all(map(operator.is_, chain.from_iterable(map(_fields_of, live)), self._fields))
            and self.editable.is_unedited()
        )
