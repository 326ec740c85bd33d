"""Quant args, derived from a node's plain operands and meta."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.analysis.operators import family, op_name, source
from graphscope.model import Graph, Node, Plain, Ref, TensorType, printed, short_dtype
from graphscope.plugins.registry import backends

Granularity: TypeAlias = Literal["tensor", "channel", "group", "token"]
Origin: TypeAlias = Literal[
    "quantize", "dequantize", "annotation", "observer", "folded", "operands"
]

QUANT_META = tuple(meta for backend in backends() for meta in backend.quant_meta)
QUANT_KEYS = frozenset({"quantization_annotation", *(meta.key for meta in QUANT_META)})
_MEASURES = ("amax", "amin", "aminmax", "max", "min")
_MOST_OPS_TO_A_SCALE = 12


@dataclass(frozen=True, slots=True)
class QuantArgs:
    """How one tensor is quantized. What is not known yet is None."""

    role: str
    """Which tensor: `output`, or an input's parameter name."""
    origin: Origin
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


def quant_args(node: Node, graph: Graph | None = None) -> tuple[QuantArgs, ...]:
    """All quant args that `node` carries; a quantize or dequantize node gives its own first.

    Only the `graph` that holds it tells a stored scale from one that is computed at run time.
    """
    return (*_from_operands(node, graph), *_from_observer(node), *_folded(node), *_annotated(node))


def quant_op(node: Node) -> Literal["quantize", "dequantize"] | None:
    """Whether `node` is a quantize or a dequantize, of any namespace and granularity."""
    if (name := op_name(node)).startswith("quantize_"):
        return "quantize"
    return "dequantize" if name.startswith("dequantize_") else None


def _from_operands(node: Node, graph: Graph | None) -> Iterator[QuantArgs]:
    if direction := quant_op(node):
        given = node.arguments()
        role = "output" if direction == "quantize" else next(iter(given), "input")
        quantized_side = "output_dtype" if direction == "quantize" else "input_dtype"
        given["dtype"] = _first(given, "dtype", quantized_side)
        yield _of_operands(role, direction, given, node, _granularity(op_name(node)), graph)
    elif node.operator and any("zero_point" in name for name in node.operator.parameters):
        yield from _of_quantized_op(node.arguments())


def _of_operands(
    role: str,
    origin: Origin,
    given: Mapping[str, Plain],
    node: Node,
    granularity: Granularity,
    graph: Graph | None = None,
) -> QuantArgs:
    """From the operands of a quantize or dequantize op, wherever they are kept."""
    scale = _first(given, "scale", "scales")
    axis, group_size = given.get("axis"), given.get("group_size")
    dynamic = _is_computed(scale, graph) if isinstance(scale, Ref) else False
    if isinstance(block := given.get("block_size"), tuple):
        granularity, axis, group_size = _of_block(block, node, dynamic)
    if dynamic is None:
        # These forms are made for scales that are computed at run time.
        dynamic = granularity == "token" or (granularity == "tensor" and ".tensor" in node.target)
    return QuantArgs(
        role,
        origin,
        granularity,
        _dtype(given.get("dtype")),
        scale,
        _first(given, "zero_point", "zero_points"),
        _integer(given.get("quant_min")),
        _integer(given.get("quant_max")),
        _integer(axis) if granularity == "channel" else None,
        group_size,
        dynamic,
    )


def _is_computed(scale: str, graph: Graph | None) -> bool | None:
    """Whether a scale is measured on data while the program runs; None if that cannot be seen."""
    node = graph.by_name.get(scale) if graph else None
    for _ in range(_MOST_OPS_TO_A_SCALE):
        if graph is None or node is None or node.constant:
            break
        measures = "qparams" in op_name(node) or family(node) in _MEASURES
        node = source(graph, node)
        if measures and node:
            return node.constant is None or node.constant.mutated
    return False if node and node.constant else None


def _of_block(
    block: tuple[Plain, ...], node: Node, dynamic: bool | None
) -> tuple[Granularity, Plain, Plain]:
    """An affine op gives the block of elements that share a scale, in place of a granularity."""
    if not isinstance(node.type, TensorType) or len(node.type.shape) != len(block):
        return "group", None, block
    shape = node.type.shape
    cut = [at for at, size in enumerate(block) if type(size) is int and size not in (shape[at], -1)]
    in_rows = set(block[:-1]) == {1}
    # A scale for each row is per channel in a weight, and per token in an activation.
    activation = bool(cut) and len(block) > 2 if dynamic is None else dynamic
    if in_rows and activation and len(block) - 1 not in cut:
        return "token", None, None
    if not cut:
        return "tensor", None, None
    if len(cut) == 1 and block[cut[0]] == 1:
        return "channel", cut[0], None
    return "group", None, block[-1] if set(block[:-1]) <= {1} else block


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


def _of_settings(role: str, origin: Origin, settings: Mapping[str, Plain]) -> QuantArgs:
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
    """Some backends' passes move the operands of the quantize and dequantize ops into meta."""
    parameters = node.operator.parameters if node.operator else ()
    for meta in QUANT_META:
        if not isinstance(folded := node.meta.get(meta.key), dict):
            continue
        for position, args in folded.items() if meta.by_position else (("0", folded),):
            if isinstance(args, dict):
                given = args | {field: _first(args, *own) for field, own in meta.names.items()}
                role = f"{meta.side} {position}"
                inputs = {f"input {at}": name for at, name in enumerate(parameters)}
                role = "output" if role == "output 0" else inputs.get(role, role)
                by_axis = given.get("per_channel", given.get("axis") is not None) is True
                granularity: Granularity = "channel" if by_axis else "tensor"
                granularity = "group" if given.get("group_size") else granularity
                yield _of_operands(role, "folded", given, node, granularity)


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
