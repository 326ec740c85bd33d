"""Chooses where a job runs: in a forked child, or in this process where a fork is unsafe."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from graphscope.execute.copies import WeightCopy
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.fork import run_in_fork
from graphscope.execute.jobs.in_process import run_in_process
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import RunnableGraph

T = TypeVar("T")

CAN_FORK = sys.platform == "linux"
"""Windows has no fork, and macOS's own libraries crash in a forked child."""


def run_job(
    work: Callable[[], T],
    graphs: Sequence[RunnableGraph] = (),
    inputs: Sequence[Inputs] = (),
    time_limit: float | None = None,
) -> T:
    """Gives what `work` returns. `graphs` and `inputs` are those that it runs.

    `work` must hand on what it finds by returning it, since whatever else it changes may be lost.
    The result is a copy, but for the graphs, inputs and weights in it. A crash, or an op that takes
    over `time_limit` seconds, raises an UnrunnableError.
    """
    if time_limit is None:
        time_limit = deadlines.FIRST_RUN
    weights = [weight for graph in graphs for weight in graph.weight_copies]
    known = list(_known_objects(graphs, inputs))
    with isolated():
        # A forked child cannot use its parent's GPU.
        if not CAN_FORK or any(torch.is_tensor(value) and not value.is_cpu for value in known):
            return run_in_process(work, time_limit)

        def work_and_written() -> tuple[T, list[WeightCopy]]:
            return work(), [weight for weight in weights if weight.written]

        result, written = run_in_fork(work_and_written, known, time_limit)
        for weight in written:
            weight.mark_written()
        return result


def run_again(work: Callable[[], T], *results: RunResult) -> T:
    """As `run_job`, for work that runs the graphs of these results once more."""
    graphs = [result.graph for result in results]
    inputs = [result.inputs for result in results]
    slowest_op = max(result.slowest_op for result in results)
    return run_job(work, graphs, inputs, deadlines.after_run(slowest_op))


def _known_objects(graphs: Sequence[RunnableGraph], inputs: Sequence[Inputs]) -> Iterator[Any]:
    """What the child has from its parent, and so need not send back."""
    for graph in graphs:
        yield graph
        yield from graph.subgraphs
        for weight in graph.weight_copies:
            yield from (weight, weight.value, type(weight.value))
    for given in inputs:
        yield given
        for leaf in given.leaves:
            yield from (leaf, type(leaf))
