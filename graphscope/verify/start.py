"""Starts a graph from another's buffers, since both sides of an SQNR need the same state."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import torch

from graphscope.execute.copies import WeightCopy, storage_of
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import run
from graphscope.execute.runnable import Op, RunnableGraph

Start: TypeAlias = Mapping[str, WeightCopy]
"""What some buffers hold before the first call, by their names in the model."""


def dense_weights(graph: RunnableGraph) -> list[Op]:
    weights = (op for op in graph.ops if op.kind == "weight")
    return [op for op in weights if storage_of(op.target.value) is not None]


def start_of(graph: RunnableGraph) -> Start:
    """Of the buffers that a run is known to write to."""
    return {op.attribute: op.target for op in dense_weights(graph) if op.target.written}


def started_from(graph: RunnableGraph, start: Start) -> RunnableGraph:
    """A buffer whose type or shape has changed keeps its own contents."""
    swaps = {}
    for op in dense_weights(graph):
        old, new = op.target, start.get(op.attribute, op.target)
        if new is not old and _have_one_type(old.value, new.value):
            swaps[old] = new
    if not swaps:
        return graph
    ops = []
    for op in graph.ops:
        if op.kind == "weight" and op.target in swaps:
            new = swaps[op.target]
            op = replace(op, target=new, weights=(new,), key=new)
        ops.append(op)
    return replace(graph, ops=tuple(ops))


def as_before_calibration(graph: RunnableGraph, start: Start, call: Inputs) -> RunnableGraph:
    """Only buffers that it still writes to go back: a batch norm keeps what it has learned."""
    rewound = started_from(graph, start)
    if rewound is graph:
        return graph
    with suppress(UnrunnableError):
        written = run_job(lambda: run(rewound, call).written_buffers, [rewound], [call])
        return started_from(graph, {name: start[name] for name in written & start.keys()})
    return graph


def _have_one_type(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.dtype == second.dtype and first.shape == second.shape
