"""Reads a node's meta, through one table of readers for the keys that need their own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from torch import fx

from graphscope.capture.plain import plain, text_of
from graphscope.capture.quantization import read_annotation
from graphscope.capture.value_types import type_mark, type_of
from graphscope.model import (
    FrozenDict,
    Plain,
    Source,
    Text,
    ValueType,
    modules_in,
    source_in,
    with_dim_order,
)

Fault = Callable[[str, Exception], None]
"""Told what could not be read, and why."""


@dataclass(frozen=True, slots=True)
class Reader:
    read: Callable[[Any], Plain]
    mark: Callable[[Any], Hashable] | None = None
    """A cheap key, equal only for values that read the same. It spares reading them again."""


@dataclass(frozen=True, slots=True, eq=False)
class Meta:
    """A node's meta, and the fields of a Node that come from it."""

    values: FrozenDict[Plain]
    type: ValueType | None
    tag: str | None
    module: tuple[str, ...]
    source: Source | None


def _read_value(value: object) -> Plain:
    if value is None or isinstance(value, bool | int | float | str):
        return plain(value)
    return Text(with_dim_order(type_of(value)))


def _mark_value(value: object) -> Hashable:
    mark = type_mark(value)
    return (mark, repr(_read_value(value))) if type(mark) is str else mark


def _mark_sources(sources: Any) -> Hashable:
    return tuple([(source.name, source.pass_name) for source in sources])


def _read_sources(sources: Any) -> Plain:
    """One level only: each source holds a copy of all the sources before it."""
    return tuple(Text(f"{s.name} in {s.pass_name}" if s.pass_name else s.name) for s in sources)


_SPEC_FIELDS = (
    "scalar_type", "shape", "dim_order", "const", "shape_dynamism", "alignment", "lifetime",
    "mem_id", "mem_obj_id", "mem_offset",
)  # fmt: skip


def _read_spec(spec: Any) -> Plain:
    if isinstance(spec, tuple | list):
        return tuple(map(_read_spec, spec))
    if type(spec).__name__ != "TensorSpec":
        return plain(spec)
    fields = {name: getattr(spec, name) for name in _SPEC_FIELDS if hasattr(spec, name)}
    if extra := getattr(spec, "extra_tensor_info", None):
        fields["extra_tensor_info"] = extra
    return plain(fields)


def _mark_spec(spec: Any) -> Hashable:
    if isinstance(spec, tuple | list):
        return tuple(map(_mark_spec, spec))
    if type(spec).__name__ != "TensorSpec":
        return repr(plain(spec))
    return repr([getattr(spec, name, None) for name in (*_SPEC_FIELDS, "extra_tensor_info")])


READERS: dict[str, Reader] = {
    "val": Reader(_read_value, _mark_value),
    "example_value": Reader(_read_value, _mark_value),
    "tensor_meta": Reader(plain, repr),
    "nn_module_stack": Reader(plain, lambda stack: tuple(stack.items())),
    "source_fn_stack": Reader(plain, tuple),
    "torch_fn": Reader(plain, tuple),
    "original_aten": Reader(plain, str),
    "from_node": Reader(_read_sources, _mark_sources),
    "quantization_annotation": Reader(read_annotation),
    "spec": Reader(_read_spec, _mark_spec),
}


class MetaReader:
    """Gives the same Meta for equal meta, so that snapshots share it."""

    def __init__(self, fault: Fault) -> None:
        self._fault = fault
        self._metas: dict[Hashable, Meta] = {}
        self._values: dict[Hashable, Plain] = {}

    def read(self, meta: dict[Any, Any], graph: fx.Graph) -> Meta:
        try:
            marks = [
                value if type(value) is str or type(value) is int else _mark(key, value, graph)
                for key, value in meta.items()
            ]
            whole = (*meta, *marks)
            known = self._metas.get(whole)
        except Exception:  # noqa: BLE001
            # A well-known key holds something else than usual: nothing is shared.
            return self._assemble(meta, [self._value(*item, graph) for item in meta.items()])
        if known is None:
            values = [
                self._shared(key, mark, value, graph)
                for (key, value), mark in zip(meta.items(), marks, strict=True)
            ]
            known = self._metas[whole] = self._assemble(meta, values)
        return known

    def _shared(self, key: Any, mark: Hashable, value: object, graph: fx.Graph) -> Plain:
        if (key, mark) not in self._values:
            self._values[key, mark] = self._value(key, value, graph)
        return self._values[key, mark]

    def _value(self, key: Any, value: object, graph: fx.Graph) -> Plain:
        reader = READERS.get(key)
        if reader is None or value is None or isinstance(value, str):
            return plain(value, graph)
        try:
            return reader.read(value)
        except Exception as error:  # noqa: BLE001
            self._fault(f"reading meta[{key!r}]", error)
            return text_of(value)

    def _assemble(self, meta: dict[Any, Any], read: list[Plain]) -> Meta:
        keys = (key if type(key) is str else str(text_of(key)) for key in meta)
        values = FrozenDict(zip(keys, read, strict=True))
        tag, trace = values.get("delegation_tag"), values.get("stack_trace")
        return Meta(
            values,
            type_of(meta["val"]) if "val" in meta else None,
            None if tag is None else str(tag),
            modules_in(values.get("nn_module_stack")),
            source_in(trace) if isinstance(trace, str) else None,
        )


def _mark(key: Any, value: object, graph: fx.Graph) -> Hashable:
    if value is None:
        return None
    reader = READERS.get(key)
    if reader is None:
        return (repr(plain(value, graph)),)
    return (reader.mark(value) if reader.mark else repr(reader.read(value)),)
