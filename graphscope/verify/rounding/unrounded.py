"""Takes quantization's rounding out of a graph, so that it cannot hide another difference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphscope.execute import operators
from graphscope.execute.copies import identical
from graphscope.execute.kernels import basic
from graphscope.execute.run import RunResult, node_values
from graphscope.execute.runnable import Op, PlacedOp, RunnableGraph, Slot

_GRID = (
    "scale", "scales", "zero_point", "zero_points", "quant_min", "quant_max", "axis", "block_size",
    "group_size",
)  # fmt: skip
"""The parameters in which a dequantize must agree with its quantize."""


@dataclass(frozen=True, eq=False)
class StoredError:
    """How far a weight that is stored in integers may be from the one that was quantized."""

    step: float
    is_clipped: torch.Tensor
    """For each element, whether it is at a limit of the integers, and so may be far off."""

    def covers(self, old: torch.Tensor, new: torch.Tensor, relative: float) -> bool:
        if self.is_clipped.shape != new.shape:
            return False
        is_near = (old - new).abs() <= self.step + relative * old.abs()
        return bool((is_near | self.is_clipped).all())


def adds_rounding(before: RunnableGraph, after: RunnableGraph) -> bool:
    """Whether more tensors are rounded, in integers or by a fake quantizer."""
    more_real = _count_dequantized(after) > _count_dequantized(before)
    return more_real or _count_fake(after) > _count_fake(before)


def without_rounding(graph: RunnableGraph) -> RunnableGraph:
    """Each fake quantize, and each dequantize that undoes a quantize, hands on the exact value."""
    ops = []
    for op in graph.ops:
        if isinstance(op.target, RunnableGraph):
            op = replace(op, target=without_rounding(op.target))
        elif (exact := _exact_value(graph, op)) is not None:
            op = Op(op.name, "function", basic.unchanged, (exact,), reads=(exact.index,))
        ops.append(op)
    return replace(graph, ops=tuple(ops))


def errors_of_stored_values(ran: RunResult, paths: Iterable[str]) -> dict[str, StoredError]:
    """For each dequantize at `paths` that has no exact value in the graph. It needs a job."""
    wanted = set(paths)
    dequantizes = [
        placed
        for placed in ran.graph.walk()
        if placed.path in wanted and _is_dequantize(placed.op) and not _quantize_before(placed)
    ]
    if not dequantizes:
        return {}
    operands = {path for placed in dequantizes for path in placed.operand_paths}
    values = node_values(ran, operands).values
    reached = [placed for placed in dequantizes if values.keys() >= set(placed.operand_paths)]
    return {placed.path: _stored_error(_arguments(placed, values)) for placed in reached}


def _arguments(placed: PlacedOp, values: Mapping[str, list[Any]]) -> dict[str, Any]:
    """By their names, with the value of each that is a node."""
    op = placed.op
    arguments = operators.named_arguments(op.target, op.args, op.kwargs)
    for name, argument in arguments.items():
        if isinstance(argument, Slot):
            path = placed.prefix + placed.graph.ops[argument.index].name
            arguments[name] = values[path][0]
    return arguments


def _stored_error(arguments: dict[str, Any]) -> StoredError:
    stored = next(iter(arguments.values()))
    step = float(torch.as_tensor(arguments.get("scale", arguments.get("scales", 0))).abs().max())
    is_clipped = torch.zeros_like(stored, dtype=torch.bool)
    for limit in (arguments.get("quant_min"), arguments.get("quant_max")):
        if limit is not None:
            is_clipped |= stored == limit
    return StoredError(step, is_clipped)


def _count_dequantized(graph: RunnableGraph) -> int:
    """A tensor that several dequantizes read is still rounded once."""
    return len({placed.operand_paths[0] for placed in graph.walk() if _is_dequantize(placed.op)})


def _count_fake(graph: RunnableGraph) -> int:
    return sum(_is_fake(op) for op in graph.by_path.values())


def _is_dequantize(op: Op) -> bool:
    return operators.dequantizes(op.target) and bool(op.args) and isinstance(op.args[0], Slot)


def _is_fake(op: Op) -> bool:
    return op.calls and bool(op.reads) and operators.is_fake_quantize(op.target)


def _quantize_before(placed: PlacedOp) -> Op | None:
    source = placed.graph.ops[placed.op.reads[0]]
    return source if operators.gives_quantized(source.target) and source.reads else None


def _exact_value(graph: RunnableGraph, op: Op) -> Slot | None:
    # A `cachemask` op gives a pair.
    if _is_fake(op) and "cachemask" not in operators.name_of(op.target):
        return Slot(op.reads[0])
    quantize = _quantize_before(PlacedOp("", graph, op)) if _is_dequantize(op) else None
    if quantize is None:
        return None
    there = operators.named_arguments(quantize.target, quantize.args, quantize.kwargs)
    back = operators.named_arguments(op.target, op.args, op.kwargs)
    given = [name for name in _GRID if there.get(name) is not None and back.get(name) is not None]
    if all(_same_argument(graph, there[name], back[name]) for name in given):
        return Slot(quantize.reads[0])
    return None


def _same_argument(graph: RunnableGraph, one: Any, other: Any) -> bool:
    if one == other:
        return True
    if not (isinstance(one, Slot) and isinstance(other, Slot)):
        return False
    first, second = graph.ops[one.index], graph.ops[other.index]
    if first.kind == second.kind == "weight":
        return identical(first.target.value, second.target.value)
    # Two `getitem`s may take one scale out of the same op's results.
    return first.calls and bool(first.key == second.key)
