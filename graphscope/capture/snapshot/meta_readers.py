"""The table of readers for the meta keys that need their own. Any other is read as plain data."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

from graphscope.capture.snapshot.plain import plain
from graphscope.capture.snapshot.quantization import annotation_key, read_annotation
from graphscope.capture.snapshot.value_types import type_key, type_of
from graphscope.model import Plain, Text, with_dim_order


@dataclass(frozen=True, slots=True)
class Reader:
    read: Callable[[Any], Plain]
    key: Callable[[Any], Hashable] | None = None
    """A cheap key, equal only for values that read the same. It spares reading them again."""
    edits: Literal["none", "shallow", "any"] = "any"
    """How far a value may be edited in place; `shallow` is a dict of unchanging items, or a list
    of bookkeeping: an edit of that is seen if its length differs when the graph next changes."""


def _read_value(value: object) -> Plain:
    if value is None or isinstance(value, bool | int | float | str):
        return plain(value)
    return Text(with_dim_order(type_of(value)))


def _value_key(value: object) -> Hashable:
    key = type_key(value)
    return (key, repr(_read_value(value))) if type(key) is str else key


def _layout_key(layout: Any) -> Hashable:
    """Symbolic sizes have no hash, and a quantized tensor's last field is a dict."""
    try:
        hash(key := layout if type(layout) is tuple or layout[-1] else layout[:-1])
    except (TypeError, LookupError):
        return repr(layout)
    return key  # type: ignore[no-any-return]


def _sources_key(sources: Any) -> Hashable:
    return tuple([(source.name, source.pass_name) for source in sources])


def _read_sources(sources: Any) -> Plain:
    """One level only: each source holds a copy of all the sources before it."""
    return tuple(Text(f"{s.name} in {s.pass_name}" if s.pass_name else s.name) for s in sources)


def _read_inputs(inputs: Any) -> Plain:
    return Text(type_of(inputs[0]))


_SPEC_FIELDS = (
    "shape", "scalar_type", "dim_order", "const", "shape_dynamism", "alignment", "lifetime",
    "mem_id", "mem_obj_id", "mem_offset",
)  # fmt: skip
_spec_fields = operator.attrgetter(*_SPEC_FIELDS)


def _read_spec(spec: Any) -> Plain:
    if isinstance(spec, tuple | list):
        return tuple(map(_read_spec, spec))
    if type(spec).__name__ != "TensorSpec":
        return plain(spec)
    fields = dict(zip(_SPEC_FIELDS, _spec_fields(spec), strict=True))
    if extra := getattr(spec, "extra_tensor_info", None):
        fields["extra_tensor_info"] = extra
    return plain(fields)


def _spec_key(spec: Any) -> Hashable:
    if type(spec).__name__ == "TensorSpec":
        shape, dtype, order, const, dynamism, alignment, lifetime, *place = _spec_fields(spec)
        printed = repr((shape, order, lifetime, getattr(spec, "extra_tensor_info", None)))
        return printed, dtype, const, id(dynamism), alignment, *place
    return tuple(map(_spec_key, spec)) if isinstance(spec, tuple | list) else repr(plain(spec))


READERS: dict[str, Reader] = {
    "val": Reader(_read_value, _value_key),
    "example_value": Reader(_read_value, _value_key),
    "tensor_meta": Reader(plain, _layout_key, "none"),
    "eager_input_vals": Reader(_read_inputs, lambda inputs: type_key(inputs[0]), "none"),
    "nn_module_stack": Reader(plain, lambda stack: tuple(stack.items()), "shallow"),
    "fwd_nn_module_stack": Reader(plain, lambda stack: tuple(stack.items()), "shallow"),
    "source_fn_stack": Reader(plain, repr, "shallow"),
    "fwd_source_fn_stack": Reader(plain, repr, "shallow"),
    "grapharg": Reader(lambda argument: Text(getattr(argument.source, "name", None))),
    "from_node": Reader(_read_sources, _sources_key, "shallow"),
    "torch_fn": Reader(plain, tuple, "shallow"),
    "original_aten": Reader(plain, str, "none"),
    "desc": Reader(plain, repr, "none"),
    "quantization_annotation": Reader(read_annotation, annotation_key),
    "spec": Reader(_read_spec, _spec_key),
}
