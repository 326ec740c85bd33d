"""The table of readers for the meta keys that need their own. Any other is read as plain data."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

from graphscope.capture.snapshot.plain import plain
from graphscope.capture.snapshot.quantization import annotation_key, read_annotation
from graphscope.capture.snapshot.value_types import type_key, type_of
from graphscope.model import Plain, Text, with_dim_order

_name_and_pass = operator.attrgetter("name", "pass_name")


@dataclass(frozen=True, slots=True)
class Reader:
    read: Callable[[Any], Plain]
    key: Callable[[Any], Hashable] | None = None
    """A cheap key, equal only for values that read the same. It spares reading them again."""
    edits: Literal["none", "shallow", "any"] = "any"
    """How far a value may be edited in place.

    `shallow` is a dict of unchanging items, or a list of bookkeeping. An edit of such a list is
    seen only if its length differs when the graph next changes.
    """


def _read_value(value: object) -> Plain:
    if value is None or isinstance(value, bool | int | float | str):
        return plain(value)
    return Text(with_dim_order(type_of(value)))


def _value_key(value: object) -> Hashable:
    key = type_key(value)
    if type(key) is str:  # It is no tensor, and its type does not say all.
        return key, repr(_read_value(value))
    return key


def _layout_key(layout: Any) -> Hashable:
    """For a TensorMetadata. Its last field is a dict, which is empty unless it is quantized."""
    try:
        key: Hashable = layout
        if type(layout) is not tuple and not layout[-1]:
            key = layout[:-1]
        hash(key)
    except (TypeError, LookupError):  # A symbolic size has no hash, and neither has a dict.
        return repr(layout)
    return key


def _sources_key(sources: Any) -> Hashable:
    return tuple(map(_name_and_pass, sources))


def _read_sources(sources: Any) -> Plain:
    """One level only: each source holds a copy of all the sources before it."""
    names = []
    for name, pass_name in map(_name_and_pass, sources):
        names.append(Text(f"{name} in {pass_name}" if pass_name else name))
    return tuple(names)


def _read_inputs(inputs: Any) -> Plain:
    args, _kwargs = inputs
    return Text(type_of(args))


def _inputs_key(inputs: Any) -> Hashable:
    args, _kwargs = inputs
    return type_key(args)


_SPEC_FIELDS = (
    "shape", "scalar_type", "dim_order", "const", "shape_dynamism", "alignment", "lifetime",
    "mem_id", "mem_obj_id", "mem_offset",
)  # fmt: skip
_spec_fields = operator.attrgetter(*_SPEC_FIELDS)


def _read_spec(spec: Any) -> Plain:
    if isinstance(spec, tuple | list):
        return tuple(map(_read_spec, spec))
    if not _is_tensor_spec(spec):
        return plain(spec)
    fields = dict(zip(_SPEC_FIELDS, _spec_fields(spec), strict=True))
    if extra := getattr(spec, "extra_tensor_info", None):
        fields["extra_tensor_info"] = extra
    return plain(fields)


def _spec_key(spec: Any) -> Hashable:
    if isinstance(spec, tuple | list):
        return tuple(map(_spec_key, spec))
    if not _is_tensor_spec(spec):
        return repr(plain(spec))
    shape, dtype, order, const, dynamism, alignment, lifetime, *place = _spec_fields(spec)
    extra = getattr(spec, "extra_tensor_info", None)
    # The shape is printed, since comparing a symbolic size would add a guard.
    printed = repr(shape) if extra is None else repr((shape, extra))
    return printed, dtype, tuple(order), const, id(dynamism), alignment, tuple(lifetime), *place


def _is_tensor_spec(value: object) -> bool:
    # By name, so that reading a graph never imports ExecuTorch.
    return type(value).__name__ == "TensorSpec"


READERS: dict[str, Reader] = {
    "val": Reader(_read_value, _value_key),
    "example_value": Reader(_read_value, _value_key),
    "tensor_meta": Reader(plain, _layout_key, "none"),
    "eager_input_vals": Reader(_read_inputs, _inputs_key, "none"),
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
