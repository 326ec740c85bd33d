"""Reads a node's meta, and gives the same object for equal meta so that snapshots share it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor

from graphscope.capture.meta_readers import READERS
from graphscope.capture.plain import plain, text_of
from graphscope.capture.value_types import type_of
from graphscope.model import FrozenDict, Plain, Source, ValueType, modules_in, source_in

Fault = Callable[[str, Exception], None]
"""Told what could not be read, and why."""

MAX_SIGHTINGS = 20_000
_ATOMS = frozenset({str, int, float, bool, type(None)})
_ABSENT = object()


@dataclass(frozen=True, slots=True, eq=False)
class Meta:
    """A node's meta, and the fields of a Node that come from it."""

    values: FrozenDict[Plain]
    type: ValueType | None
    tag: str | None
    module: tuple[str, ...]
    source: Source | None


@dataclass(slots=True)
class Sighting:
    """Some live meta values, which copies and retraces of a node hand on as the same objects."""

    values: list[Any] = field(default_factory=list)
    """Held, so that no other object can come to have the address of one. Volatile ones,
    which may be graphs or tensors, are not held: they are read each time."""
    containers: list[Any] = field(default_factory=list)
    copies: list[Any] = field(default_factory=list)
    """Equal to `containers` until one of those is edited."""
    volatile: list[Any] = field(default_factory=list)
    """The keys of values in which only reading them would show an edit."""
    marks: dict[Any, Hashable] = field(default_factory=dict)
    metas: dict[Hashable, Meta] = field(default_factory=dict)


class MetaReader:
    def __init__(self, fault: Fault) -> None:
        self._fault = fault
        self._sightings: dict[Hashable, Sighting] = {}
        self._metas: dict[Hashable, Meta] = {}
        self._values: dict[Hashable, Plain] = {}

    def read(self, meta: dict[Any, Any], graph: fx.Graph) -> tuple[Meta, Sighting]:
        rest = meta.copy()
        # Each retrace makes these two anew.
        value, layout = rest.pop("val", _ABSENT), rest.pop("tensor_meta", _ABSENT)
        addresses = (*rest, *map(id, rest.values()))
        seen = self._sightings.get(addresses)
        if seen is None or not same_items(seen.containers, seen.copies):
            if len(self._sightings) > MAX_SIGHTINGS:
                self._sightings.clear()
            seen = self._sightings[addresses] = _sight(rest, graph)
        marks = (
            {key: _mark(key, rest[key], graph) for key in seen.volatile} if seen.volatile else {}
        )
        if (
            type(value) is FakeTensor
            and not value._has_symbolic_sizes_strides
            and value.layout is torch.strided
        ):
            marks["val"] = value.dtype, value.shape, value.stride()
        elif value is not _ABSENT:
            marks["val"] = _mark("val", value, graph)
        if layout is not _ABSENT:
            marks["tensor_meta"] = None if layout is None else _mark("tensor_meta", layout, graph)
        changing = (value is _ABSENT, *marks.values())
        known = seen.metas.get(changing)
        if known is None:
            known = seen.metas[changing] = self._shared(meta, seen.marks | marks, graph)
        return known, seen

    def _shared(self, meta: dict[Any, Any], marks: dict[Any, Hashable], graph: fx.Graph) -> Meta:
        whole = (*marks, *marks.values())
        if (known := self._metas.get(whole)) is not None:
            return known
        read = {}
        for key, value in meta.items():
            if (item := self._values.get((key, marks[key]), _ABSENT)) is _ABSENT:
                item = self._values[key, marks[key]] = self._value(key, value, graph)
            read[key if type(key) is str else str(text_of(key))] = item
        values: FrozenDict[Any] = FrozenDict(read)
        tag, trace = values.get("delegation_tag"), values.get("stack_trace")
        known = self._metas[whole] = Meta(
            values,
            type_of(meta["val"]) if "val" in meta else None,
            None if tag is None else str(tag),
            modules_in(values.get("nn_module_stack")),
            source_in(trace) if isinstance(trace, str) else None,
        )
        return known

    def _value(self, key: Any, value: object, graph: fx.Graph) -> Plain:
        reader = READERS.get(key)
        if reader is None or type(value) in _ATOMS:
            return plain(value, graph)
        try:
            return reader.read(value)
        except Exception as error:  # noqa: BLE001
            self._fault(f"reading meta[{key!r}]", error)
            return text_of(value)


def same_items(containers: list[Any], copies: list[Any]) -> bool:
    """Items that are still the same objects are not compared, so this is quick."""
    try:
        return containers == copies
    except Exception:  # noqa: BLE001
        return False


def _sight(values: dict[Any, Any], graph: fx.Graph) -> Sighting:
    seen = Sighting()
    for key, value in values.items():
        kind = type(value)
        if kind is str or kind is int:
            seen.marks[key] = value
            seen.values.append(value)
            continue
        edits = "none" if kind in _ATOMS else _edits(key, value)
        if edits == "any":
            seen.volatile.append(key)
            continue
        seen.marks[key] = _mark(key, value, graph)
        seen.values.append(value)
        if edits == "shallow" and isinstance(value, dict | list):
            seen.containers.append(value)
            seen.copies.append(value.copy())
    return seen


def _edits(key: Any, value: Any) -> str:
    if reader := READERS.get(key):
        return reader.edits
    if type(value) not in (list, dict, tuple):
        return "any"
    # Only text is safe to compare: comparing a number with a symbolic one would add a guard.
    items = value.values() if type(value) is dict else value
    return "shallow" if all(type(item) is str for item in items) else "any"


def _mark(key: Any, value: object, graph: fx.Graph) -> Hashable:
    """Equal for values that read the same. It is in a tuple, unlike a plain text or integer."""
    if (reader := READERS.get(key)) is not None:
        try:
            mark = (reader.mark(value) if reader.mark else repr(reader.read(value)),)
            hash(mark)
        except Exception:  # noqa: BLE001
            pass  # The key holds something else than usual.
        else:
            return mark
    return repr(plain(value, graph)), None
