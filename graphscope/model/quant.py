"""Quant args, derived from a node's plain operands and meta."""

from dataclasses import dataclass
from typing import Literal

from graphscope.model.node import Node
from graphscope.model.values import Plain


@dataclass(frozen=True, slots=True)
class QuantArgs:
    """How one tensor is quantized. What is not known yet is None."""

    role: str
    """Which tensor: `output`, or an input's parameter name."""
    origin: Literal["quantize", "dequantize", "annotation", "observer", "folded", "operands"]
    granularity: Literal["tensor", "channel", "group", "token"] = "tensor"
    dtype: str | None = None
    scale: Plain = None
    """A number, or a Ref to the node that holds or computes the scales."""
    zero_point: Plain = None
    quant_min: int | None = None
    quant_max: int | None = None
    axis: int | None = None
    group_size: Plain = None
    dynamic: bool = False


def quant_args(node: Node) -> tuple[QuantArgs, ...]:
    """All quant args that `node` carries; a quantize or dequantize node gives its own first."""
    raise NotImplementedError


def quant_op(node: Node) -> Literal["quantize", "dequantize"] | None:
    """Whether `node` is a quantize or a dequantize, of any namespace and granularity."""
    name = node.operator.name.rpartition(".")[2] if node.operator else ""
    if name.startswith("quantize_"):
        return "quantize"
    return "dequantize" if name.startswith("dequantize_") else None
