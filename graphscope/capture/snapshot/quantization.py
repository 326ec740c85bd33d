"""Reads quantizer annotations and observers into the plain meta that quant args come from."""

import dataclasses
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch

from graphscope.capture.snapshot.plain import plain
from graphscope.capture.snapshot.tensor_bytes import tiny_values
from graphscope.model import FrozenDict, Plain, Text

_SETTINGS = (
    "dtype", "target_dtype", "qscheme", "quant_min", "quant_max", "ch_axis", "is_dynamic",
    "granularity", "group_size",
)  # fmt: skip
_STATISTICS = ("min_val", "max_val", "scale", "zero_point")
_MAY_NAME_NODES = (torch.fx.Node, tuple, list, dict)


class _SpecKey(NamedTuple):
    spec: weakref.ref[Any]
    key: str


_spec_keys: dict[int, _SpecKey] = {}
"""By the spec's address."""


def read_annotation(annotation: Any) -> Plain:
    """Nodes become bare names: a copy of a graph keeps annotations that name the old nodes."""
    if not hasattr(annotation, "input_qspec_map"):
        return plain(annotation)
    inputs = (annotation.input_qspec_map or {}).items()
    return FrozenDict(
        input_qspec_map=FrozenDict({str(node): _read_spec(spec) for node, spec in inputs}),
        output_qspec=_read_spec(annotation.output_qspec),
        allow_implicit_sharing=plain(annotation.allow_implicit_sharing),
        _annotated=plain(annotation._annotated),
    )


def annotation_key(annotation: Any) -> Hashable:
    inputs = annotation.input_qspec_map or {}
    specs = map(_spec_key, (*inputs.values(), annotation.output_qspec))
    return *map(str, inputs), *specs, annotation.allow_implicit_sharing, annotation._annotated


def _spec_key(spec: Any) -> str | None:
    """Most nodes share a few specs that cannot change, whose keys are worked out once."""
    if spec is None:
        return None
    address = id(spec)
    known = _spec_keys.get(address)
    if known is not None and known.spec() is spec:
        return known.key
    key = repr(_read_spec(spec))
    if _cannot_change(spec):
        forget = _spec_keys.pop
        _spec_keys[address] = _SpecKey(weakref.ref(spec, lambda _: forget(address, None)), key)
    return key


def _cannot_change(spec: Any) -> bool:
    """A frozen spec that names a node still changes with the node's name."""
    options = getattr(spec, "__dataclass_params__", None)
    if options is None or not options.frozen:
        return False
    return not any(isinstance(value, _MAY_NAME_NODES) for value in vars(spec).values())


def _read_spec(spec: Any) -> Plain:
    if not dataclasses.is_dataclass(spec):
        return plain(spec)
    fields: dict[str, Plain] = {"kind": Text(type(spec).__name__)}
    for field in dataclasses.fields(spec):
        value = getattr(spec, field.name)
        if field.name == "observer_or_fake_quant_ctr":
            fields.update(_read_constructor(value))
        elif value is not None:
            fields[field.name] = plain(value)
    return FrozenDict(fields)


def _read_constructor(constructor: Any) -> dict[str, Plain]:
    """`Observer.with_args(...)` wraps a partial, once for each call."""
    options: dict[str, Any] = {}
    while hasattr(constructor, "p") and hasattr(constructor.p, "func"):
        options = constructor.p.keywords | options
        constructor = constructor.p.func
    fields: dict[str, Plain] = {
        "observer": Text(getattr(constructor, "__name__", type(constructor).__name__))
    }
    for name in ("group_size", "granularity"):
        if name in options:
            fields[name] = plain(options[name])
    return fields


def read_observer(module: torch.nn.Module) -> dict[str, object]:
    """As meta: an observer's settings, and what calibration moves. Other modules give nothing."""
    if not hasattr(module, "calculate_qparams"):
        return {}
    inner = module._modules.get("activation_post_process") or module
    settings: dict[str, object] = {}
    meta: dict[str, object] = {"observer": settings}
    for owner in dict.fromkeys((inner, module)):
        # Asking a module for what it lacks is slow.
        fields = vars(owner) | owner._buffers | owner._parameters
        settings |= {name: fields[name] for name in _SETTINGS if fields.get(name) is not None}
        for name in _STATISTICS:
            value = fields.get(name)
            if isinstance(value, torch.Tensor):
                values = tiny_values(value)
                meta[f"observed_{name}"] = value if values is None else values
    return meta
