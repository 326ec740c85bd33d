"""Turns any live value into plain data of bounded size, free of memory addresses."""

import enum
import functools
import hashlib
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from typing import Any

import torch
from torch import fx

from graphscope.capture.snapshot.operators import describe
from graphscope.capture.snapshot.value_types import SYMBOLIC, size_of, type_of
from graphscope.model import FrozenDict, Plain, Ref, Text, printed
from graphscope.model.text import MAX_TEXT, shortened

MAX_ITEMS = 4096
"""For one value, over all its containers. Nodes among a node's arguments are never left out."""
MAX_DEPTH = 8
MAX_INT_BITS = 2000
"""Python may refuse to print an integer of more than 640 digits, which is 2,126 bits."""
MAX_BYTES = 256

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_PRINTED = (torch.dtype, torch.device, torch.layout, torch.memory_format, torch.qscheme)
_ref = functools.lru_cache(maxsize=1 << 15)(Ref)


def plain(value: object, graph: fx.Graph | None = None) -> Plain:
    """`value` as plain data. A node becomes a Ref if it is in `graph`, else its name as text."""
    return _Conversion(graph).convert(value, 0)


def plain_argument(value: Any) -> Plain:
    """An argument as plain data, whole: every node in it is an edge of the graph."""
    if _is_scalar(value):
        return value  # type: ignore[no-any-return]
    if isinstance(value, fx.Node):
        return _ref(value.name)
    if isinstance(value, tuple | list):
        return tuple(map(plain_argument, value))
    if isinstance(value, dict):
        return FrozenDict({_key(key): plain_argument(item) for key, item in value.items()})
    if isinstance(value, slice):
        bounds = {name: plain_argument(getattr(value, name)) for name in ("start", "stop", "step")}
        if any(isinstance(bound, Ref) for bound in bounds.values()):
            return FrozenDict(bounds)
        return Text(f"slice({', '.join(map(printed, bounds.values()))})")
    return plain(value)


def text_of(value: object) -> Text:
    """The printed form of any object, even one whose `repr` raises."""
    try:
        return Text(shortened(_ADDRESS.sub("", repr(value))))
    except Exception as error:  # noqa: BLE001
        return Text(f"<{type(value).__name__}: repr raised {type(error).__name__}>")


def _is_scalar(value: object) -> bool:
    """Whether it is None or a number that is plain as it is."""
    if type(value) is int:
        return value.bit_length() <= MAX_INT_BITS
    return value is None or type(value) is bool or type(value) is float


def _integer(value: int) -> Plain:
    """A huge one is shown by its size and a digest, so that two of them still differ."""
    if _is_scalar(value):
        return value
    digest = hashlib.sha1(hex(value).encode(), usedforsecurity=False).hexdigest()
    sign = "negative " if value < 0 else ""
    return Text(f"<{sign}int of {value.bit_length()} bits, digest {digest[:16]}>")


def _are_short_strings(values: tuple[Any, ...]) -> bool:
    """Most meta is such tuples, which are plain as they are."""
    return set(map(type, values)) == {str} and max(map(len, values)) <= MAX_TEXT


def _key(key: object) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    return printed(plain(key))


class _Conversion:
    """Converts one value, and counts its items against the limit."""

    def __init__(self, graph: fx.Graph | None) -> None:
        self._graph = graph
        self._room = MAX_ITEMS
        self._open: set[int] = set()
        """The containers around the value in hand, which it may hold in turn."""

    def convert(self, value: Any, depth: int) -> Plain:
        self._room -= 1
        if _is_scalar(value) or type(value) is Text:
            return value  # type: ignore[no-any-return]
        if type(value) is str:
            return shortened(value)
        if type(value) is tuple and len(value) <= self._room and _are_short_strings(value):
            self._room -= len(value)
            return value
        if depth > MAX_DEPTH or id(value) in self._open:
            return Text("…")
        self._open.add(id(value))
        try:
            return self._object(value, depth + 1)
        except Exception:  # noqa: BLE001
            return text_of(value)  # A user's container or property may raise anything.
        finally:
            self._open.discard(id(value))

    def _object(self, value: Any, depth: int) -> Plain:
        if type(value) in (tuple, list, torch.Size):
            return self._sequence(value, depth)
        if type(value) is dict:
            return self._mapping(value.items(), len(value), depth)
        if isinstance(value, fx.Node):
            is_in_graph = value.graph is self._graph and not value._erased
            return Ref(value.name) if is_in_graph else Text(value.name)
        if (leaf := _leaf(value)) is not None:
            return leaf
        if isinstance(value, Mapping):
            return self._mapping(value.items(), len(value), depth)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._mapping(zip(value._fields, value, strict=True), len(value), depth)
        if isinstance(value, tuple | list):
            return self._sequence(value, depth)
        if isinstance(value, set | frozenset):
            # Sorted, because the order of a set differs from one process to the next.
            items = sorted(map(printed, self._sequence(value, depth)))
            return Text(shortened(f"{type(value).__name__}({{{', '.join(items)}}})"))
        if isinstance(value, slice):
            bounds = self._sequence((value.start, value.stop, value.step), depth)
            return Text(f"slice({', '.join(map(printed, bounds))})")
        if is_dataclass(value):
            fields = [(field.name, getattr(value, field.name)) for field in dataclass_fields(value)]
            return self._mapping(fields, len(fields), depth)
        has_default_repr = getattr(type(value), "__repr__", None) is object.__repr__
        if has_default_repr and depth <= 2 and getattr(value, "__dict__", None):
            # Its `repr` says nothing, and would hide an edit of the object.
            fields = [("class", Text(type(value).__name__)), *vars(value).items()]
            return self._mapping(fields, len(fields), depth)
        return text_of(value)

    def _sequence(self, values: Any, depth: int) -> tuple[Plain, ...]:
        if len(values) <= self._room and all(map(_is_scalar, values)):
            self._room -= len(values)
            return tuple(values)
        items: list[Plain] = []
        for value in values:
            if self._room <= 0:
                items.append(Text(f"… {len(values) - len(items)} more"))
                break
            items.append(self.convert(value, depth))
        return tuple(items)

    def _mapping(self, pairs: Iterable[tuple[Any, Any]], count: int, depth: int) -> Plain:
        items: dict[str, Plain] = {}
        for taken, (key, value) in enumerate(pairs):
            if self._room <= 0:
                items["…"] = Text(f"{count - taken} more")
                break
            items[_key(key)] = self.convert(value, depth)
        return FrozenDict(items)


def _leaf(value: Any) -> Plain:
    """The plain form of a value that is not looked into; None for any other."""
    if isinstance(value, torch.Tensor):
        return Text(type_of(value))
    if isinstance(value, SYMBOLIC):
        return Text(size_of(value))
    if isinstance(value, _PRINTED):
        return Text(value)
    if isinstance(value, enum.Enum):
        return Text(f"{type(value).__name__}.{value.name}")
    if isinstance(value, str):
        return shortened(str.__str__(value))
    if isinstance(value, int):
        return _integer(int(value))
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray) and len(value) > MAX_BYTES:
        return Text(f"<{len(value)} bytes>")
    if isinstance(value, torch.nn.Module | fx.Graph | torch.export.ExportedProgram):
        return Text(f"<{type(value).__name__}>")
    if isinstance(value, type) or inspect.isroutine(value) or hasattr(value, "_schema"):
        return Text(describe(value).target)
    if isinstance(value, functools.partial):
        return Text(f"partial({printed(plain(value.func))})")
    if type(value).__module__ == "numpy" and hasattr(value, "dtype"):
        return plain(value.item()) if value.ndim == 0 else Text(f"{value.dtype}{list(value.shape)}")
    return None
