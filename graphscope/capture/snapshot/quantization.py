"""Reads quantizer annotations and observers into the plain meta that quant args come from."""

import dataclasses
import weakref
from collections.abc import Hashable
from typing import Any

import torch

from graphscope.capture.snapshot.plain import plain
from graphscope.capture.snapshot.tensor_bytes import tiny_values
from graphscope.model import FrozenDict, Plain, Text

_SETTINGS = (
    "dtype", "target_dtype", "qscheme", "quant_min", "quant_max", "ch_axis", "is_dynamic",
    "granularity", "group_size",
)  # fmt: skip
_STATISTICS = ("min_val", "max_val", "scale", "zero_point")
_LINKS = (torch.fx.Node, tuple, list, dict)
_spec_keys: dict[int, tuple[weakref.ref[Any], str]] = {}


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
    """Most nodes share a few frozen specs. One that names a node changes with the node's name."""
    if spec is None:
        return None
    if (known := _spec_keys.get(id(spec))) is not None and known[0]() is spec:
        return known[1]
    key = repr(_read_spec(spec))
    frozen = dataclasses.is_dataclass(spec) and spec.__dataclass_params__.frozen  # type: ignore[union-attr]
    if frozen and not any(isinstance(value, _LINKS) for value in vars(spec).values()):
        address, forget = id(spec), _spec_keys.pop
        _spec_keys[address] = weakref.ref(spec, lambda _: forget(address, None)), key
    return key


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
    found = {
        name: plain(options[name]) for name in ("group_size", "granularity") if name in options
    }
    return {"observer": Text(getattr(constructor, "__name__", type(constructor).__name__))} | found


def observer_meta(module: torch.nn.Module) -> dict[str, object]:
    """An observer's settings and, under `observed_`, what calibration moves. Else nothing."""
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
            if isinstance(value := fields.get(name), torch.Tensor):
                values = tiny_values(value)
                meta[f"observed_{name}"] = value if values is None else values
    return meta
