"""Quant args, derived from a node's plain operands and meta."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.model.node import Node
from graphscope.model.value_types import TensorType, short_dtype
from graphscope.model.values import Plain, Ref, printed

Granularity: TypeAlias = Literal["tensor", "channel", "group", "token"]


@dataclass(frozen=True, slots=True)
class QuantArgs:
    """How one tensor is quantized. What is not known yet is None."""

    role: str
    """Which tensor: `output`, or an input's parameter name."""
    origin: Literal["quantize", "dequantize", "annotation", "observer", "folded", "operands"]
    granularity: Granularity = "tensor"
    dtype: str | None = None
    """The short name of the quantized type: i8."""
    scale: Plain = None
    """A number, or a Ref to the node that holds or computes the scales."""
    zero_point: Plain = None
    quant_min: int | None = None
    quant_max: int | None = None
    axis: int | None = None
    group_size: Plain = None
    dynamic: bool = False
    shared_with: str | None = None
    """For an annotation that takes its args from other tensors: their names when annotated."""


def quant_args(node: Node) -> tuple[QuantArgs, ...]:
    """All quant args that `node` carries; a quantize or dequantize node gives its own first."""
    return (*_from_operands(node), *_from_observer(node), *_folded(node), *_annotated(node))


def quant_op(node: Node) -> Literal["quantize", "dequantize"] | None:
    """Whether `node` is a quantize or a dequantize, of any namespace and granularity."""
    name = node.operator.name.rpartition(".")[2] if node.operator else ""
    if name.startswith("quantize_"):
        return "quantize"
    return "dequantize" if name.startswith("dequantize_") else None


def _from_operands(node: Node) -> Iterator[QuantArgs]:
    if node.operator is None:
        return
    if direction := quant_op(node):
        yield _of_quant_op(node, node.operator.name, direction)
    elif any("zero_point" in name for name in node.operator.parameters):
        yield from _of_quantized_op(node.arguments())


def _of_quant_op(node: Node, name: str, direction: Literal["quantize", "dequantize"]) -> QuantArgs:
    given = node.arguments()
    scale = _first(given, "scale", "scales")
    granularity, axis, group_size = _granularity(name), given.get("axis"), given.get("group_size")
    if isinstance(block := given.get("block_size"), tuple):
        granularity, axis, group_size = _of_block(block, node)
    quantized_side = "output_dtype" if direction == "quantize" else "input_dtype"
    # A scalar scale is passed as a node only when it is computed from the tensor at run time.
    computed = granularity == "tensor" and ".tensor" in node.target and isinstance(scale, Ref)
    return QuantArgs(
        "output" if direction == "quantize" else next(iter(given), "input"),
        direction,
        granularity,
        _dtype(_first(given, "dtype", quantized_side)),
        scale,
        _first(given, "zero_point", "zero_points"),
        _integer(given.get("quant_min")),
        _integer(given.get("quant_max")),
        _integer(axis),
        group_size,
        dynamic=computed or granularity == "token",
    )


def _of_block(block: tuple[Plain, ...], node: Node) -> tuple[Granularity, Plain, Plain]:
    """An affine op gives the block of elements that share a scale, in place of a granularity."""
    if not isinstance(node.type, TensorType) or len(node.type.shape) != len(block):
        return "group", None, block
    shape = node.type.shape
    cut = [dim for dim, size in enumerate(block) if size not in (shape[dim], -1)]
    if not cut:
        return "tensor", None, None
    if any(block[dim] != 1 for dim in cut):
        return "group", None, block[-1] if set(block[:-1]) <= {1} else block
    if len(block) > 2 and set(block[:-1]) == {1} and len(block) - 1 not in cut:
        return "token", None, None
    return ("channel", cut[0], None) if len(cut) == 1 else ("group", None, block)


def _of_quantized_op(given: Mapping[str, Plain]) -> Iterator[QuantArgs]:
    """A fused op names its args after their tensor: `weight_scale`, `weight_zero_point`."""
    for name, zero_point in given.items():
        if match := re.fullmatch(r"(?:(.+)_)?zero_points?", name):
            prefix = f"{match[1]}_" if match[1] else ""
            scale = _first(given, f"{prefix}scale", f"{prefix}scales")
            axis = _integer(given.get(f"{prefix}axis"))
            yield QuantArgs(
                "output" if match[1] in (None, "out") else match[1],
                "operands",
                "tensor" if axis is None else "channel",
                scale=scale,
                zero_point=zero_point,
                quant_min=_integer(given.get(f"{prefix}quant_min")),
                quant_max=_integer(given.get(f"{prefix}quant_max")),
                axis=axis,
            )


def _from_observer(node: Node) -> Iterator[QuantArgs]:
    settings = node.meta.get("observer")
    if node.op == "call_module" and isinstance(settings, dict):
        observed = {name: node.meta.get(f"observed_{name}") for name in ("scale", "zero_point")}
        yield _of_settings("output", "observer", settings | observed)


def _annotated(node: Node) -> Iterator[QuantArgs]:
    annotation = node.meta.get("quantization_annotation")
    if not isinstance(annotation, dict):
        return
    inputs = annotation.get("input_qspec_map")
    if isinstance(inputs, dict):
        roles = {v: name for name, v in reversed(node.arguments().items()) if isinstance(v, Ref)}
        for name, spec in inputs.items():
            if isinstance(spec, dict):
                yield _of_settings(roles.get(Ref(name), name), "annotation", spec)
    if isinstance(spec := annotation.get("output_qspec"), dict):
        yield _of_settings("output", "annotation", spec)


def _of_settings(
    role: str, origin: Literal["annotation", "observer"], settings: Mapping[str, Plain]
) -> QuantArgs:
    granularity = _granularity(f"{settings.get('qscheme')} {settings.get('granularity')}")
    group_size = settings.get("group_size")
    if isinstance(blocks := settings.get("granularity"), dict):
        group_size = blocks.get("group_size", group_size)
    if group_size is not None:
        granularity = "group"
    others = _first(settings, "edge_or_node", "derived_from")
    return QuantArgs(
        role,
        origin,
        granularity,
        _dtype(_first(settings, "target_dtype", "dtype")),
        settings.get("scale"),
        settings.get("zero_point"),
        _integer(settings.get("quant_min")),
        _integer(settings.get("quant_max")),
        _integer(settings.get("ch_axis")) if granularity == "channel" else None,
        group_size,
        settings.get("is_dynamic") is True,
        None if others is None else printed(others),
    )


def _folded(node: Node) -> Iterator[QuantArgs]:
    """Arm's and Cortex-M's passes move q/dq operands into meta, by the position of the tensor."""
    parameters = node.operator.parameters if node.operator else ()
    for side in ("input", "output"):
        folded = node.meta.get(f"{side}_qparams")
        for position, args in folded.items() if isinstance(folded, dict) else ():
            if not isinstance(args, dict):
                continue
            role = "output" if (side, position) == ("output", "0") else f"{side} {position}"
            if side == "input" and position.isdecimal() and int(position) < len(parameters):
                role = parameters[int(position)]
            per_channel = args.get("per_channel") is True
            yield QuantArgs(
                role,
                "folded",
                "channel" if per_channel else "tensor",
                _dtype(args.get("dtype")),
                args.get("scale"),
                args.get("zp"),
                _integer(args.get("qmin")),
                _integer(args.get("qmax")),
                _integer(args.get("axis")) if per_channel else None,
            )


def _granularity(words: str) -> Granularity:
    words = words.lower()
    if "group" in words:
        return "group"
    if "token" in words:
        return "token"
    return "channel" if "channel" in words or "axis" in words else "tensor"


def _first(given: Mapping[str, Plain], *names: str) -> Plain:
    return next((given[name] for name in names if given.get(name) is not None), None)


def _integer(value: Plain) -> int | None:
    return value if isinstance(value, int) else None


def _dtype(value: Plain) -> str | None:
    return short_dtype(value) if isinstance(value, str) else None
