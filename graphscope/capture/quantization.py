"""Reads quantizer annotations and observers into the plain meta that quant args come from."""

import dataclasses
from typing import Any

import torch

from graphscope.capture.constants import tiny_values
from graphscope.capture.plain import plain
from graphscope.model import FrozenDict, Plain, Text

_SETTINGS = (
    "dtype", "target_dtype", "qscheme", "quant_min", "quant_max", "ch_axis", "is_dynamic",
    "granularity", "group_size",
)  # fmt: skip
_STATISTICS = ("min_val", "max_val", "scale", "zero_point")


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
    inner = getattr(module, "activation_post_process", module)
    settings = {
        name: getattr(owner, name)
        for owner in (inner, module)
        for name in _SETTINGS
        if getattr(owner, name, None) is not None
    }
    meta: dict[str, object] = {"observer": settings}
    for owner in (inner, module):
        for name in _STATISTICS:
            value = getattr(owner, name, None)
            if isinstance(value, torch.Tensor):
                values = tiny_values(value)
                meta[f"observed_{name}"] = value if values is None else values
    return meta
