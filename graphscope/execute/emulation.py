"""Runs the ops whose meaning Arm's passes have moved into meta, or into the TOSA dialect."""

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from graphscope.analysis.operators import MOVERS
from graphscope.execute.copies import UnrunnableError
from graphscope.execute.kernels import tosa
from graphscope.plugins.backends.arm import INPUT_QPARAMS, OUTPUT_QPARAMS, TOSA


class Folded(NamedTuple):
    """The args of a quantize or a dequantize that a pass took out of the graph."""

    scale: tuple[float, ...]
    zero: tuple[int, ...]
    low: int
    high: int
    dtype: torch.dtype
    axis: int

    def dequantized(self, x: Any) -> Any:
        if not torch.is_tensor(x) or x.is_floating_point() or x.dtype == torch.bool:
            return x
        scale, zero = self._along(x)
        return (x - zero) * scale if x.itemsize > 2 else (x - zero).float() * scale.float()

    def quantized(self, x: Any) -> Any:
        if not (torch.is_tensor(x) and x.is_floating_point()):
            return x
        scale, zero = self._along(x)
        rounded = (x * (1 / scale).to(x.dtype)).round() + zero
        return rounded.clamp(self.low, self.high).to(self.dtype)

    def _along(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        shape = [-1 if at == self.axis else 1 for at in range(x.dim())]
        scale, zero = (torch.tensor(each, dtype=torch.float64) for each in (self.scale, self.zero))
        return scale.view(shape), zero.view(shape)


@dataclass(frozen=True, slots=True)
class Emulated:
    op: OpOverload
    inputs: tuple[tuple[int, Folded], ...]
    output: Folded | None

    @property
    def __name__(self) -> str:
        return str(self.op)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.op.namespace == TOSA:
            return self._tosa(args, kwargs)
        given = list(args)
        for at, folded in self.inputs:
            given[at : at + 1] = pytree.tree_map(folded.dequantized, given[at : at + 1])
        floats = [
            x for x in pytree.tree_leaves(given) if torch.is_tensor(x) and x.is_floating_point()
        ]
        # An int32 value needs float64. A bias is int32 too, and follows its op's first input.
        dtype = floats[0].dtype if floats else None
        given = pytree.tree_map(lambda x: x.to(dtype) if any(x is f for f in floats) else x, given)
        if self.output is None:
            return self.op(*given, **kwargs)
        if kwargs.get("dtype") == self.output.dtype:
            kwargs["dtype"] = torch.float32
        return pytree.tree_map(self.output.quantized, self.op(*given, **kwargs))

    def _tosa(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, known = self.op._opname, dict(self.inputs)
        kwargs.pop("nan_mode", None)
        if name in tosa.NEED_ZERO_POINTS:
            sides = known.get(0), known.get(1), self.output
            kwargs["zeros"] = [side.zero[0] if side else 0 for side in sides]
        return tosa.KERNELS[name](*args, **kwargs)


def emulated(target: Any, node: fx.Node) -> Any:
    """`target` itself, if PyTorch runs it as it is meant."""
    if not isinstance(target, OpOverload):
        return target
    if target.namespace == TOSA:
        if target._opname not in tosa.KERNELS:
            raise UnrunnableError(f"{target} does not run in PyTorch")
        if target._opname not in tosa.NEED_ZERO_POINTS:
            return Emulated(target, (), None)
    elif target.namespace != "aten" or target._opname.removesuffix("_copy").strip("_") in _COPIES:
        return target
    inputs, outputs = (node.meta.get(key) or {} for key in (INPUT_QPARAMS, OUTPUT_QPARAMS))
    if not (inputs or outputs or target.namespace == TOSA):
        return target
    folded = tuple((at, _folded(each)) for at, each in sorted(inputs.items()))
    # With no args of its own, a result keeps its input's scale, as a max pool's does. It stays a
    # float only on its way into an activation that quantizes it.
    if not outputs and not any(_quantizes_a_float(user) for user in node.users):
        outputs = inputs
    return Emulated(target, folded, next(map(_folded, outputs.values()), None))


def _quantizes_a_float(node: fx.Node) -> bool:
    quantizes = node.meta.get(OUTPUT_QPARAMS) and node.target is not operator.getitem
    return bool(quantizes) and not node.meta.get(INPUT_QPARAMS)


_COPIES = MOVERS | {"cat", "clone", "to"}
"""They move the integers as they are, whatever quant args they have inherited."""


def _folded(args: Any) -> Folded:
    scale, zero = (tuple(pytree.tree_leaves(each)) for each in (args.scale, args.zp))
    return Folded(
        scale, zero, args.qmin, args.qmax, args.dtype, args.axis if args.per_channel else -1
    )
