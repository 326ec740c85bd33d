"""The buffers that a file keeps only the shape of, and what their lost contents do to a method."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import torch

from graphscope.execute.copies import WeightCopy
from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Check
from graphscope.verify.calls.choice import results_on
from graphscope.verify.rounding.closeness import ValueDifference, differences, tolerances
from graphscope.verify.start import dense_weights, start_of, started_from

_MOST_TRIED_ALONE = 4


def empty_buffers(graph: RunnableGraph) -> frozenset[str]:
    """Of the buffers that a run is known to write to, those that hold only zeros."""
    return frozenset(name for name, buffer in start_of(graph).items() if not buffer.value.any())


def with_contents(graph: RunnableGraph, names: Collection[str]) -> list[Op]:
    return [op for op in dense_weights(graph) if op.attribute in names and op.target.value.any()]


def emptied(graph: RunnableGraph, names: Collection[str]) -> RunnableGraph:
    """With zeros in these buffers, as the runtime on this machine starts them."""
    zeros = {
        op.attribute: WeightCopy(torch.zeros_like(op.target.value), written=op.target.written)
        for op in with_contents(graph, names)
    }
    return started_from(graph, zeros)


def lost_contents(
    method: Check, graph: RunnableGraph, lost: Sequence[Op], empty: Mapping[Inputs, RunResult]
) -> Check | None:
    """`graph` has the contents of the `lost` buffers, and `empty` are its runs without them."""
    calls = list(empty)
    slowest_op = max(result.slowest_op for result in empty.values())
    full = results_on(graph, calls, slowest_op)
    found = _first_difference(full, empty)
    if found is None:
        return None
    call, worst = found
    needed = []
    if 1 < len(lost) <= _MOST_TRIED_ALONE:
        for op in lost:
            alone = results_on(emptied(graph, {op.attribute}), calls, slowest_op)
            if _first_difference(full, alone):
                needed.append(op)
    check = replace(method, outcome="differs", cause="buffer", detail=str(worst), inputs=call.name)
    nodes = tuple(op.name for op in needed or lost)
    return replace(check, nodes=nodes, error=worst.error, sqnr=worst.sqnr)


def _first_difference(
    full: Mapping[Inputs, RunResult], empty: Mapping[Inputs, RunResult]
) -> tuple[Inputs, ValueDifference] | None:
    for result in empty.values():
        if result.inputs in full:
            found = differences(full[result.inputs], result, tolerances(result))
            if found and not found[0].close:
                return result.inputs, found[0]
    return None
