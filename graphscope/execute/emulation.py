"""Runs the ops whose meaning a backend has moved into meta, or into a dialect of its own."""

import importlib
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload, OpOverloadPacket
from torch.utils import _pytree as pytree

from graphscope.analysis.operators import MOVERS
from graphscope.execute.errors import UnrunnableError
from graphscope.plugins.backend import QuantMeta
from graphscope.plugins.registry import backends

_COPYING_OPS = MOVERS | {"cat", "clone", "to"}
"""They move the integers as they are, whatever quant args they have inherited."""


@dataclass(frozen=True, slots=True)
class FoldedArgs:
    """The args of a quantize or a dequantize that a pass took out of the graph."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    quant_min: int
    quant_max: int
    dtype: torch.dtype
    axis: int | None
    """None if there is one scale for the whole tensor."""

    def dequantized(self, x: Any) -> Any:
        if not torch.is_tensor(x) or x.is_floating_point() or x.dtype == torch.bool:
            return x
        scale, zero_point = self._broadcast_to(x)
        if x.itemsize > 2:  # A float32 cannot hold every int32.
            return (x - zero_point) * scale
        return (x - zero_point).float() * scale.float()

    def quantized(self, x: Any) -> Any:
        if not _is_float(x):
            return x
        scale, zero_point = self._broadcast_to(x)
        rounded = (x * (1 / scale).to(x.dtype)).round() + zero_point
        return rounded.clamp(self.quant_min, self.quant_max).to(self.dtype)

    def bound(self, quantized: int | None) -> float | None:
        """The real number that an integer stands for."""
        return None if quantized is None else (quantized - self.zero_point[0]) * self.scale[0]

    def _broadcast_to(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        shape = [-1 if axis == self.axis else 1 for axis in range(x.dim())]
        scale = torch.tensor(self.scale, dtype=torch.float64)
        zero_point = torch.tensor(self.zero_point, dtype=torch.float64)
        return scale.view(shape), zero_point.view(shape)


@dataclass(frozen=True, slots=True)
class Emulated:
    """Stands in for an operator as a node's target."""

    op: OpOverload

    @property
    def __name__(self) -> str:
        return str(self.op)


@dataclass(frozen=True, slots=True)
class _FoldedOp(Emulated):
    """An ATen op between the dequantizes and the quantize that were folded into its meta."""

    inputs: tuple[tuple[int, FoldedArgs], ...]
    """With the position of each argument."""
    output: FoldedArgs | None
    has_quantized_bounds: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        operands = list(args)
        if self.has_quantized_bounds and self.output is not None:
            operands[1:] = [self.output.bound(bound) for bound in operands[1:]]
        for position, folded in self.inputs:
            if position < len(operands):
                operands[position] = pytree.tree_map(folded.dequantized, operands[position])
        operands = _in_one_float_type(operands)
        if self.output is None:
            return self.op(*operands, **kwargs)
        if kwargs.get("dtype") == self.output.dtype:
            kwargs["dtype"] = torch.float32
        return pytree.tree_map(self.output.quantized, self.op(*operands, **kwargs))


@dataclass(frozen=True, slots=True)
class _KernelOp(Emulated):
    """An op of a backend's dialect, computed by a kernel that the backend's record names."""

    kernel: Callable[..., Any]
    zero_points: tuple[int, ...] | None
    """Of the first two inputs and of the output, for a kernel that takes `zero_points`."""
    approximates: bool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.zero_points is not None:
            kwargs["zero_points"] = self.zero_points
        return self.kernel(*args, **kwargs)


def emulated(target: Any, node: fx.Node) -> Any:
    """`target` itself, if PyTorch runs it as it is meant."""
    op = target
    if isinstance(target, OpOverloadPacket) and hasattr(target, "default"):
        op = target.default
    if not isinstance(op, OpOverload):
        return target
    if (kernels := _kernels_of(op.namespace)) is not None:
        return _with_kernel(op, kernels, node)
    if op.namespace != "aten" or op._opname.removesuffix("_copy").strip("_") in _COPYING_OPS:
        return target
    inputs, outputs = _folded_args(node, "input"), _folded_args(node, "output")
    if not inputs and not outputs:
        return target
    # With no args of its own, a result keeps its input's scale, as a max pool's does. It stays a
    # float only on its way into an activation that quantizes it.
    if not outputs and not any(_quantizes_a_float(user) for user in node.users):
        outputs = inputs
    output = next(iter(outputs.values()), None)
    is_clamp = op is torch.ops.aten.clamp.default
    has_quantized_bounds = is_clamp and output is not None and _are_quantized(node.args[1:], output)
    return _FoldedOp(op, tuple(inputs.items()), output, has_quantized_bounds)


def _are_quantized(bounds: Sequence[Any], args: FoldedArgs) -> bool:
    """Backends turn a clamp's bounds into integers in a later pass, which leaves no mark."""
    given = [bound for bound in bounds if bound is not None]
    if not all(type(bound) is int and args.quant_min <= bound <= args.quant_max for bound in given):
        return False
    # A ReLU's lower bound is 0 before that pass, and the zero point after it.
    zero_point = args.zero_point[0]
    if bounds and zero_point != 0 and bounds[0] in (0, zero_point):
        return bool(bounds[0] == zero_point)
    real_range = (args.quant_max - args.quant_min) * args.scale[0]
    return any(abs(bound) > 2 * real_range for bound in given)


def approximates(target: Any) -> bool:
    """Whether it is a backend's op that, by design, only comes near the op that it replaces."""
    return isinstance(target, _KernelOp) and target.approximates


def _kernels_of(namespace: str) -> ModuleType | None:
    for backend in backends():
        if namespace in backend.kernels:
            return importlib.import_module(backend.kernels[namespace])
    return None


def _with_kernel(op: OpOverload, kernels: ModuleType, node: fx.Node) -> _KernelOp:
    if op._opname not in kernels.KERNELS:
        raise UnrunnableError(f"{op} does not run in PyTorch")
    kernel = kernels.KERNELS[op._opname]
    approximations = getattr(kernels, "APPROXIMATIONS", {})
    is_approximate = (op._opname, _first_input_dtype(node)) in approximations.items()
    if not inspect.isfunction(kernel) or "zero_points" not in inspect.signature(kernel).parameters:
        return _KernelOp(op, kernel, None, is_approximate)
    inputs, outputs = _folded_args(node, "input"), _folded_args(node, "output")
    sides = inputs.get(0), inputs.get(1), outputs.get(0, inputs.get(0))
    zero_points = tuple(side.zero_point[0] if side else 0 for side in sides)
    return _KernelOp(op, kernel, zero_points, is_approximate)


def _first_input_dtype(node: fx.Node) -> torch.dtype | None:
    if not node.all_input_nodes:
        return None
    return getattr(node.all_input_nodes[0].meta.get("val"), "dtype", None)


def _quantizes_a_float(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return False
    return bool(_folded_args(node, "output")) and not _folded_args(node, "input")


def _folded_args(node: fx.Node, side: str) -> dict[int, FoldedArgs]:
    """By the position of the input or the output."""
    for backend in backends():
        for meta in backend.quant_meta:
            if meta.emulated and meta.side == side and node.meta.get(meta.key):
                by_position = sorted(node.meta[meta.key].items())
                return {position: _read(args, meta) for position, args in by_position}
    return {}


def _read(args: Any, meta: QuantMeta) -> FoldedArgs:
    def field(name: str) -> Any:
        own_name, *_ = meta.names.get(name, (name,))
        return getattr(args, own_name)

    return FoldedArgs(
        tuple(pytree.tree_leaves(field("scale"))),
        tuple(pytree.tree_leaves(field("zero_point"))),
        field("quant_min"),
        field("quant_max"),
        field("dtype"),
        field("axis") if field("per_channel") else None,
    )


def _is_float(value: Any) -> bool:
    return torch.is_tensor(value) and value.is_floating_point()


def _in_one_float_type(operands: list[Any]) -> list[Any]:
    """An int32 bias dequantizes to float64, and has to follow the op's first input."""
    floats = [leaf for leaf in pytree.tree_leaves(operands) if _is_float(leaf)]
    if not floats:
        return operands
    dtype = floats[0].dtype
    return list(pytree.tree_map(lambda x: x.to(dtype) if _is_float(x) else x, operands))
