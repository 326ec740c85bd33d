"""Quant args, derived from a node's plain operands and meta."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.operators import family, op_name, source
from graphscope.model import Graph, Node, Plain, Ref, TensorType, printed, short_dtype
from graphscope.model.backend import QuantMeta
from graphscope.plugins.registry import built_in_backends

Granularity: TypeAlias = Literal["tensor", "channel", "group", "token"]
Origin: TypeAlias = Literal[
    "quantize", "dequantize", "annotation", "observer", "folded", "operands"
]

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
    name = op_name(node)
    if name.startswith("quantize_"):
        return "quantize"
    if name.startswith("dequantize_"):
        return "dequantize"
    return None


def is_quant_key(key: str, node: Node) -> bool:
    """Whether a quantizer or a backend keeps quant args under this key of the node's meta."""
    return key == "quantization_annotation" or key in _quant_meta(node)


def _quant_meta(node: Node) -> dict[str, QuantMeta]:
    """By key. Those of installed packages are on the node, since the package may be absent now."""
    known = {meta.key: meta for backend in built_in_backends() for meta in backend.quant_meta}
    for meta in node.quant_meta:
        known.setdefault(meta.key, meta)
    return known


def _from_operands(node: Node, graph: Graph | None) -> Iterator[QuantArgs]:
    if direction := quant_op(node):
        given = node.arguments()
        if direction == "quantize":
            role = "output"
            given["dtype"] = _first(given, "dtype", "output_dtype")
        else:
            role = next(iter(given), "input")
            given["dtype"] = _first(given, "dtype", "input_dtype")
        yield _of_operands(role, direction, given, node, _granularity(op_name(node)), graph)
    elif node.operator and any("zero_point" in name for name in node.operator.parameters):
        yield from _of_quantized_op(node, graph)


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
    dynamic = _is_computed(scale, graph) if isinstance(scale, Ref) else False
    block = given.get("block_size")
    if isinstance(block, tuple):
        sharing = _of_block(block, node, dynamic)
    else:
        sharing = _Sharing(granularity, given.get("axis"), given.get("group_size"))
    if dynamic is None:
        # These forms are made for scales that are computed at run time.
        takes_a_tensor = sharing.granularity == "tensor" and ".tensor" in node.target
        dynamic = takes_a_tensor or sharing.granularity == "token"
    return QuantArgs(
        role,
        origin,
        sharing.granularity,
        dtype=_dtype(given.get("dtype")),
        scale=scale,
        zero_point=_first(given, "zero_point", "zero_points"),
        quant_min=_integer(given.get("quant_min")),
        quant_max=_integer(given.get("quant_max")),
        axis=_integer(sharing.axis) if sharing.granularity == "channel" else None,
        group_size=sharing.group_size,
        dynamic=dynamic,
    )


def _is_computed(scale: str, graph: Graph | None) -> bool | None:
    """Whether a scale is measured on data while the program runs; None if that cannot be seen."""
    if graph is None:
        return None
    node = graph.by_name.get(scale)
    for _ in range(_MOST_OPS_TO_A_SCALE):
        if node is None or node.constant:
            break
        measures = "qparams" in op_name(node) or family(node) in _MEASURES
        node = source(graph, node)
        if measures and node:
            return node.constant is None or node.constant.mutated
    if node and node.constant:
        return False
    return None


class _Sharing(NamedTuple):
    """Which elements of a tensor share a scale."""

    granularity: Granularity
    axis: Plain = None
    group_size: Plain = None


def _of_block(block: tuple[Plain, ...], node: Node, dynamic: bool | None) -> _Sharing:
    """An affine op gives the block of elements that share a scale, in place of a granularity."""
    if not isinstance(node.type, TensorType) or len(node.type.shape) != len(block):
        return _Sharing("group", group_size=block)
    shape = node.type.shape
    divided_axes = [
        axis
        for axis, size in enumerate(block)
        if type(size) is int and size not in (shape[axis], -1)
    ]
    # A scale for each row is per channel in a weight, and per token in an activation.
    is_one_row = set(block[:-1]) == {1} and len(block) - 1 not in divided_axes
    is_activation = dynamic
    if dynamic is None:
        is_activation = bool(divided_axes) and len(block) > 2
    if is_one_row and is_activation:
        return _Sharing("token")
    if not divided_axes:
        return _Sharing("tensor")
    if len(divided_axes) == 1 and block[divided_axes[0]] == 1:
        return _Sharing("channel", axis=divided_axes[0])
    if set(block[:-1]) <= {1}:
        return _Sharing("group", group_size=block[-1])
    return _Sharing("group", group_size=block)


def _of_quantized_op(node: Node, graph: Graph | None) -> Iterator[QuantArgs]:
    """A fused op names its args after their tensor: `weight_scale`, `weight_zero_point`."""
    given = node.arguments()
    for name, zero_point in given.items():
        if match := re.fullmatch(r"(?:(?P<tensor>.+)_)?zero_points?", name):
            tensor = match["tensor"]
            prefix = f"{tensor}_" if tensor else ""
            scale = _first(given, f"{prefix}scale", f"{prefix}scales")
            axis = _integer(given.get(f"{prefix}axis"))
            if axis is None:
                sharing = _of_scales(node, _shape_of(scale, graph), graph)
            else:
                sharing = _Sharing("channel", axis)
            yield QuantArgs(
                "output" if tensor in (None, "out") else tensor,
                "operands",
                sharing.granularity,
                scale=scale,
                zero_point=zero_point,
                quant_min=_integer(given.get(f"{prefix}quant_min")),
                quant_max=_integer(given.get(f"{prefix}quant_max")),
                axis=_integer(sharing.axis),
                group_size=sharing.group_size,
            )


def _of_scales(node: Node, scales: tuple[int | str, ...], graph: Graph | None) -> _Sharing:
    """A fused op that names no axis has a scale for each row of its weight, or for each group."""
    if set(scales) <= {1}:
        return _Sharing("tensor")
    _, *rest = scales
    if set(rest) <= {1}:
        return _Sharing("channel", axis=0)
    # The weight may be packed. A row is as long as an embedding's result, or a linear's input.
    if op_name(node).startswith("embedding"):
        shape = node.type.shape if isinstance(node.type, TensorType) else ()
    else:
        shape = _shape_of(node.args[0] if node.args else None, graph)
    row, groups = shape[-1] if shape else None, scales[-1]
    if isinstance(row, int) and isinstance(groups, int) and groups and row % groups == 0:
        return _Sharing("group", group_size=row // groups)
    return _Sharing("group")


def _shape_of(operand: Plain, graph: Graph | None) -> tuple[int | str, ...]:
    """Empty for a number, and for what cannot be seen."""
    node = graph.by_name.get(operand) if graph and isinstance(operand, Ref) else None
    if node is None:
        return ()
    stated = node.type or (node.constant.type if node.constant else None)
    return stated.shape if isinstance(stated, TensorType) else ()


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
        roles: dict[str, str] = {}
        for parameter, value in node.arguments().items():
            if isinstance(value, Ref):
                roles.setdefault(value, parameter)
        for name, spec in inputs.items():
            if isinstance(spec, dict):
                yield _of_settings(roles.get(name, name), "annotation", spec)
    output_spec = annotation.get("output_qspec")
    if isinstance(output_spec, dict):
        yield _of_settings("output", "annotation", output_spec)


def _of_settings(role: str, origin: Origin, settings: Mapping[str, Plain]) -> QuantArgs:
    granularity = _granularity(f"{settings.get('qscheme')} {settings.get('granularity')}")
    group_size = settings.get("group_size")
    blocks = settings.get("granularity")
    if isinstance(blocks, dict):
        group_size = blocks.get("group_size", group_size)
    if group_size is not None:
        granularity = "group"
    others = _first(settings, "edge_or_node", "derived_from")
    return QuantArgs(
        role,
        origin,
        granularity,
        dtype=_dtype(_first(settings, "target_dtype", "dtype")),
        scale=settings.get("scale"),
        zero_point=settings.get("zero_point"),
        quant_min=_integer(settings.get("quant_min")),
        quant_max=_integer(settings.get("quant_max")),
        axis=_integer(settings.get("ch_axis")) if granularity == "channel" else None,
        group_size=group_size,
        dynamic=settings.get("is_dynamic") is True,
        shared_with=None if others is None else printed(others),
    )


def _folded(node: Node) -> Iterator[QuantArgs]:
    """Some backends' passes move the operands of the quantize and dequantize ops into meta."""
    for meta in _quant_meta(node).values():
        folded = node.meta.get(meta.key)
        if not isinstance(folded, dict):
            continue
        by_position = folded if meta.by_position else {"0": folded}
        for position, args in by_position.items():
            if isinstance(args, dict):
                given = args | {field: _first(args, *names) for field, names in meta.names.items()}
                role = _folded_role(node, meta.side, position)
                yield _of_operands(role, "folded", given, node, _folded_granularity(given))


def _folded_role(node: Node, side: str, position: str) -> str:
    if side == "output" and position == "0":
        return "output"
    if side == "input" and node.operator:
        for number, parameter in enumerate(node.operator.parameters):
            if str(number) == position:
                return parameter
    return f"{side} {position}"


def _folded_granularity(given: Mapping[str, Plain]) -> Granularity:
    if given.get("group_size"):
        return "group"
    has_axis = given.get("axis") is not None
    return "channel" if given.get("per_channel", has_axis) is True else "tensor"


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
