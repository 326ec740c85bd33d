"""Tells that live data is as it was when last read, which most often it is.

Reading a graph is bound by memory latency: what counts is how few objects are touched. A cache key
may hold an object's address only while the cache holds that object, so that no other can take it.
"""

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

version_of: Callable[[dict[Any, Any]], int] = torch._C._dynamo.guards.dict_version
"""A number that grows with each edit of a dict, except the filling of an empty one."""

# FX replaces a node's arguments, and never edits them.
_FIELDS = ("name", "op", "target", "_args", "_kwargs", "meta")
_fields_of = operator.attrgetter(*_FIELDS)
_edit_count_of = operator.attrgetter("_version")
_dtype_of = operator.attrgetter("dtype")


class Editable:
    """The values in some nodes' meta that may be edited in place."""

    def __init__(self) -> None:
        self.dicts: list[dict[Any, Any]] = []
        self.lists: list[list[Any]] = []
        self.tensors: list[Any] = []
        self.volatile: set[int] = set()
        """The positions of nodes whose meta has to be read to be sure of it."""
        self._list_items: list[Any] = []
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

    def note_state(self) -> None:
        self._list_items = list(chain.from_iterable(self.lists))
        self._state = self._current_state()

    def is_unedited(self) -> bool:
        """Whether all is as it was at `note_state`."""
        has_same_items = all(map(operator.is_, chain.from_iterable(self.lists), self._list_items))
        return has_same_items and self._current_state() == self._state

    def _current_state(self) -> object:
        """Versions only grow, so that their sum stands for all of them."""
        try:
            tensor_edits = sum(map(_edit_count_of, self.tensors))
        except RuntimeError:  # A tensor that was made in inference mode has no version.
            return object()
        return (
            tensor_edits,
            list(map(_dtype_of, self.tensors)),
            sum(map(version_of, self.dicts)),
            sum(map(len, self.dicts)),
            list(map(len, self.lists)),
        )


class Reading:
    """One reading of a live graph. It holds the graph, so it is dropped when the step ends."""

    def __init__(self, live: list[fx.Node], ids: tuple[int, ...]) -> None:
        self.live = live
        self.ids = ids
        # One flat list, since a tuple for each node would burden the collector.
        self._fields = list(chain.from_iterable(map(_fields_of, live)))
        self.metas: list[dict[Any, Any]] = self._column("meta")
        self.inputs: list[int] = []
        """The positions of the placeholders."""
        self.attributes: list[int] = []
        """The positions of the nodes that name an attribute of the module."""
        for position, op in enumerate(self._column("op")):
            if op == "placeholder":
                self.inputs.append(position)
            elif op in ("get_attr", "call_module"):
                self.attributes.append(position)
        self.editable = Editable()
        self.editable.dicts += self.metas
        self.nodes: list[Node] = []
        self.outside: dict[int, Any] = {}
        """By position, what the inputs and attributes stood for."""
        self.snapshot: Graph | None = None
        self.surroundings: Hashable = None
        """What went into `snapshot` beside the nodes."""

    def holds_for(self, live: list[fx.Node]) -> bool:
        """Whether these are the same nodes, and none shows an edit."""
        if live != self.live:
            return False
        fields = chain.from_iterable(map(_fields_of, live))
        return all(map(operator.is_, fields, self._fields)) and self.editable.is_unedited()

    def _column(self, field: str) -> list[Any]:
        return self._fields[_FIELDS.index(field) :: len(_FIELDS)]


def meta_key(
    meta: dict[Any, Any], tests: EditTests, graph: fx.Graph, editable: Editable, position: int
) -> Hashable:
    """Equal for meta that no edit test tells apart. What may change it goes into `editable`."""
    parts: list[Hashable] = [tests, *map(id, tests.by_address(meta))]
    for key in tests.by_length:
        parts.append(len(meta[key]))
    for key in tests.by_version:
        mapping = meta[key]
        parts += version_of(mapping), len(mapping)
        editable.dicts.append(mapping)
    for key in tests.by_items:
        items = meta[key]
        parts += list.__len__(items), *map(id, items)  # It raises if this is no list after all.
        editable.lists.append(items)
    for key in tests.by_contents:
        parts.append(contents_key(key, meta[key], graph))
        editable.volatile.add(position)

    val = meta.get("val")
    if type(val) is FakeTensor and not val._has_symbolic_sizes_strides:
        editable.tensors.append(val)
        try:
            parts += val.dtype, val.shape, val.stride()
        except RuntimeError:  # A sparse tensor has no strides.
            parts.append(contents_key("val", val, graph))
    else:
        parts.append(contents_key("val", val, graph))
        if not editable.add_val(val):
            editable.volatile.add(position)
    return tuple(parts)


def address_key(key: Any, value: Any, test: EditTest) -> Hashable:
    """Equal for one value in meta, while its edit test shows no edit."""
    if test == "address":
        return key, id(value)
    if test == "length":
        return key, id(value), len(value)
    if test == "version":
        return key, id(value), len(value), version_of(value)
    return key, id(value), "items", *map(id, value)


def contents_key(key: Any, value: object, graph: fx.Graph) -> Hashable:
    """Equal for values that read the same. Its first item says how it was made."""
    if type(value) is str or type(value) is int:
        return "itself", value
    if type(value) in ATOMS:
        return "printed", repr(value)  # 1, 1.0 and True are equal, and so are 0.0 and -0.0.
    reader = READERS.get(key)
    if reader is not None:
        try:
            found = reader.key(value) if reader.key else repr(reader.read(value))
            hash(found)
        except Exception:  # noqa: BLE001
            pass  # The key holds something else than usual.
        else:
            return "reader", found
    return "printed", repr(plain(value, graph))
