"""Tells that live data is as it was when last read, which most often it is.

Reading a graph is bound by memory latency: what counts is how few objects are touched. A cache key
may hold an object's address only while the cache holds that object, so that no other can take it.
"""

import itertools
import operator
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.immutable_collections import immutable_list

from graphscope.capture.snapshot.edit_tests import ATOMS, EditTest, EditTests
from graphscope.capture.snapshot.meta_readers import READERS
from graphscope.capture.snapshot.plain import plain
from graphscope.model import Graph, Node

_counter = itertools.count()

# A number that grows with each edit of a dict, except the filling of an empty one. Where torch
# lacks it, every dict seems edited and is read again.
version_of: Callable[[dict[Any, Any]], int] = getattr(
    torch._C._dynamo.guards, "dict_version", lambda _: next(_counter)
)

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

    def add_val(self, value: Any) -> bool:
        """False if a `val` can be edited in ways that only reading it would show."""
        if type(value) is FakeTensor:
            self.tensors.append(value)
            return True
        if type(value) is list:
            self.lists.append(value)
        elif type(value) not in (tuple, immutable_list):
            return type(value) in ATOMS
        return all(map(self.add_val, value))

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


def meta_key(
    meta: dict[Any, Any], tests: EditTests, graph: fx.Graph, editable: Editable, at: int
) -> Hashable:
    """Equal for meta that no edit test tells apart. What may change it goes into `editable`."""
    parts: list[Hashable] = [tests, *map(id, tests.by_address(meta))]
    for key in tests.by_length:
        parts.append(len(meta[key]))
    for key in tests.by_version:
        parts += version_of(value := meta[key]), len(value)
        editable.dicts.append(value)
    for key in tests.by_items:
        parts += list.__len__(value := meta[key]), *map(id, value)
        editable.lists.append(value)
    for key in tests.by_contents:
        parts.append(contents_key(key, meta[key], graph))
        editable.volatile.add(at)
    if type(value := meta.get("val")) is FakeTensor and not value._has_symbolic_sizes_strides:
        try:
            parts += value.dtype, value.shape, value.stride()
        except RuntimeError:  # A sparse tensor has no strides.
            parts.append(contents_key("val", value, graph))
        editable.tensors.append(value)
    else:
        parts.append(contents_key("val", value, graph))
        if not editable.add_val(value):
            editable.volatile.add(at)
    return tuple(parts)


def address_key(key: Any, value: Any, test: EditTest) -> Hashable:
    """Equal for one value in meta, while its edit test shows no edit."""
    if test == "address":
        return key, id(value)
    if test == "items":
        return key, id(value), "items", *map(id, value)
    return key, id(value), len(value), test == "version" and version_of(value)


def contents_key(key: Any, value: object, graph: fx.Graph) -> Hashable:
    """Equal for values that read the same. It is in a tuple, unlike a plain text or integer."""
    if type(value) in ATOMS:
        return repr(value), None
    if (reader := READERS.get(key)) is not None:
        try:
            hash(found := (reader.key(value) if reader.key else repr(reader.read(value)),))
        except Exception:  # noqa: BLE001
            pass  # The key holds something else than usual.
        else:
            return found
    return repr(plain(value, graph)), None
