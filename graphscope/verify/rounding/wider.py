"""Runs a graph in float64, to see how far from the true results its own precision leaves it."""

from dataclasses import replace
from typing import Any

import torch
from torch import fx

from graphscope.execute import operators
from graphscope.execute.copies import WeightCopy, storage_of
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs, arguments
from graphscope.execute.run import RunResult, run
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.rounding.closeness import Tolerances, ValueDifference, differences
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized

_MARGIN = 4.0
"""Another kernel may be this many times as far from the true results as PyTorch's is."""
_MOST_WEIGHT_BYTES = 1 << 30


def fault_among(
    exact: RunResult, actual: RunResult, relative: Tolerances
) -> ValueDifference | None:
    """The worst difference of `actual` that rounding does not explain. It needs a job.

    Raises UnrunnableError if they differ only where both may hold anything.
    """
    found = [each for each in differences(exact, actual, relative) if not each.close]
    if found and (unset := _unset_results(exact)):
        found = [each for each in found if each.what not in unset]
        if not found:
            raise UnrunnableError("its results depend on memory that it has not set")
    if found and not is_quantized(exact.graph):
        allowed = _own_errors(exact)
        found = [
            each for each in found if not 0 < each.noise <= _MARGIN * allowed.get(each.what, 0)
        ]
    return beyond_rounding(exact, found) if found else None


def _unset_results(exact: RunResult) -> set[str]:
    """Those that change with what `torch.empty` happens to hold. A run has zeros there."""

    def with_ones(path: str, op: Op, value: Any) -> Any:
        return torch.ones_like(value) if operators.leaves_unset(op.target) else value

    if not any(operators.leaves_unset(op.target) for op in exact.graph.by_path.values()):
        return set()
    other = run(exact.graph, exact.inputs, with_ones)
    return {each.what for each in differences(exact, other, 0.0) if not each.close}


def _own_errors(exact: RunResult) -> dict[str, float]:
    """For each result, the norm of its distance from the wide run's; empty if there is none."""
    tensors = (weight.value for weight in exact.graph.weight_copies)
    if sum(tensor.nbytes for tensor in tensors if _is_float(tensor)) > _MOST_WEIGHT_BYTES:
        return {}
    weights = {weight: _wide_weight(weight) for weight in exact.graph.weight_copies}
    try:
        wide = run(_wide_graph(exact.graph, weights), _wide_inputs(exact.graph, exact.inputs))
    except StoppedError:
        raise
    except UnrunnableError:  # Some op takes no float64.
        return {}
    errors = {}
    for difference in differences(wide, exact, 0.0):
        errors[difference.what] = difference.noise
    return errors


def _wide_graph(graph: RunnableGraph, weights: dict[WeightCopy, WeightCopy]) -> RunnableGraph:
    def wide_literal(value: Any) -> Any:
        if isinstance(value, RunnableGraph):
            return _wide_graph(value, weights)
        if isinstance(value, WeightCopy):
            return weights.get(value, value)
        is_float_type = isinstance(value, torch.dtype) and value.is_floating_point
        return torch.float64 if is_float_type else value

    def wide_op(op: Op) -> Op:
        args, kwargs = fx.node.map_aggregate((op.args, op.kwargs), wide_literal)
        target = wide_literal(op.target)
        return replace(op, target=target, args=args, kwargs=kwargs, expects=None)

    return replace(graph, ops=tuple(map(wide_op, graph.ops)))


def _wide_inputs(graph: RunnableGraph, inputs: Inputs) -> Inputs:
    values = tuple(map(_wide, arguments(graph, inputs)))
    previous = None if inputs.previous is None else _wide_inputs(graph, inputs.previous)
    return Inputs(values, {}, inputs.name, previous)


def _wide_weight(weight: WeightCopy) -> WeightCopy:
    if not _is_float(weight.value):
        return weight
    return WeightCopy(weight.value.double(), written=weight.written)


def _wide(value: Any) -> Any:
    return value.double() if _is_float(value) else value


def _is_float(value: Any) -> bool:
    return storage_of(value) is not None and value.is_floating_point()
