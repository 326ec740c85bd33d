"""Takes quantization's rounding out of a graph, so that it cannot hide another difference."""

import math
from collections.abc import Iterable
from dataclasses import replace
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


def errors_of_stored_values(ran: RunResult, paths: Iterable[str]) -> dict[str, torch.Tensor]:
    """How far each element of a dequantize at `paths` may be from the value that was quantized.

    A weight that is stored in integers has no exact value in the graph. It may be one step off, or
    any distance where it was clipped. It runs the graph, so it needs a job.
    """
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
    errors = {}
    for placed in dequantizes:
        if all(path in values for path in placed.operand_paths):
            arguments = operators.named_arguments(
                placed.op.target, placed.op.args, placed.op.kwargs
            )
            for name, argument in arguments.items():
                if isinstance(argument, Slot):
                    arguments[name] = values[placed.prefix + placed.graph.ops[argument.index].name][
                        0
                    ]
            errors[placed.path] = _largest_errors(arguments)
    return errors


def _largest_errors(arguments: dict[str, Any]) -> torch.Tensor:
    stored = next(iter(arguments.values()))
    step = float(torch.as_tensor(arguments.get("scale", arguments.get("scales", 0))).abs().max())
    is_clipped = torch.zeros_like(stored, dtype=torch.bool)
    for limit in (arguments.get("quant_min"), arguments.get("quant_max")):
        if limit is not None:
            is_clipped |= stored == limit
    return torch.where(is_clipped, math.inf, step)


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
