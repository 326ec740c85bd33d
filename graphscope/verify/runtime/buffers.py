"""The buffers that a file keeps only the shape of, and what their lost contents do to a method."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from graphscope.execute.copies import WeightCopy, storage_of
from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Check
from graphscope.verify.calls.choice import results_on
from graphscope.verify.rounding.closeness import ValueDifference, differences, tolerances

_MOST_TRIED_ALONE = 4


def not_stored(exported: Any) -> set[str]:
    """The names of the buffers without contents in the file, by what the emitter has noted."""
    buffers = exported.graph_signature.inputs_to_buffers
    names = set()
    for node in exported.graph.find_nodes(op="placeholder"):
        if node.name in buffers and not getattr(node.meta.get("spec"), "const", True):
            names.add(buffers[node.name])
    return names


def empty_buffers(graph: RunnableGraph) -> frozenset[str]:
    """Of the buffers that a run is known to write to, those that hold only zeros."""
    written = (op for op in _weights(graph) if op.target.written)
    return frozenset(op.attribute for op in written if not op.target.value.any())


def with_contents(graph: RunnableGraph, names: Collection[str]) -> list[Op]:
    return [op for op in _weights(graph) if op.attribute in names and op.target.value.any()]


def emptied(graph: RunnableGraph, names: Collection[str]) -> RunnableGraph:
    """With zeros in these buffers, as the runtime on this machine starts them."""
    filled = with_contents(graph, names)
    if not filled:
        return graph
    ops = list(graph.ops)
    for op in filled:
        zeros = WeightCopy(torch.zeros_like(op.target.value), written=op.target.written)
        ops[ops.index(op)] = replace(op, target=zeros, weights=(zeros,), key=zeros)
    return replace(graph, ops=tuple(ops))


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


def _weights(graph: RunnableGraph) -> list[Op]:
    weights = (op for op in graph.ops if op.kind == "weight")
    return [op for op in weights if storage_of(op.target.value) is not None]
