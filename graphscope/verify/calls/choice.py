"""Chooses a method's calls, by what its first graph takes and does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, run, run_in_turn
from graphscope.execute.runnable import RunnableGraph
from graphscope.verify.calls import made_up
from graphscope.verify.calls.calls import Calls, RuledOut
from graphscope.verify.calls.form import InputForm


def choose_calls(form: InputForm, first: RunResult, repeats: Mapping[int, int]) -> Calls:
    """`first` is the run on the example, whose inputs at `repeats` were an earlier one's tensor."""
    has_state = any(weight.written for weight in first.graph.weight_copies)
    calls = _row_after(form, first) if has_state else []
    if repeats:
        calls.append(form.distinct(repeats))
    sizes = list(form.other_sizes())
    untried = [call for call in calls if call.previous is None]
    untried += [counting for counting, _ in sizes]
    ran = results_on(first.graph, untried, first.slowest_op)
    # What counts up may be tokens, and then counting on leaves the vocabulary.
    calls += [counting if counting in ran else repeating for counting, repeating in sizes]
    ruled_out = tuple(RuledOut(inputs, guard) for inputs, guard in form.ruled_out_sizes())
    chosen = Calls(
        form, first.inputs, has_state, tuple(calls), ruled_out=ruled_out, repeats=repeats
    )
    return chosen.without(call for call, result in ran.items() if overflows(result, first))


def overflows(result: RunResult, first: RunResult) -> bool:
    """Made-up values that overflow, where the example does not, are none that a model is for."""
    return _is_finite(first) and not _is_finite(result)


def _row_after(form: InputForm, first: RunResult) -> list[Inputs]:
    """The first row that the graph takes. If there is none, the eager model has the last word."""
    usable = []
    for row in form.rows_after(first.inputs):
        ran = results_on(first.graph, row, first.slowest_op)
        too_large = [call for call, result in ran.items() if overflows(result, first)]
        if len(ran) == len(row) and not too_large:
            return row
        usable.append(row[: row.index(too_large[0])] if too_large else row)
    return usable[0]


def failing_batches(first: RunResult, calls: Calls) -> dict[Inputs, str]:
    """Why the graph fails on each batch that would cut a row short."""

    def work() -> dict[Inputs, str]:
        failing, last = {}, None
        for batch in calls.data:
            in_place = replace(batch, previous=None if last is None else last.inputs)
            try:
                last = run(first.graph, in_place, previous=last)
            except StoppedError:
                raise
            except UnrunnableError as error:
                failing[batch] = error.reason
        return failing

    if not calls.has_state or not calls.data:
        return {}
    try:
        return run_job(work, [first.graph], calls.data, deadlines.after_run(first.slowest_op))
    except UnrunnableError:
        return {}


def results_on(
    graph: RunnableGraph, calls: Sequence[Inputs], slowest_op: float | None
) -> dict[Inputs, RunResult]:
    """What the caller sees of each call that the graph takes, from one job."""

    def work() -> list[RunResult]:
        ran = (result for result in run_in_turn(graph, calls) if isinstance(result, RunResult))
        return [result.as_the_caller_sees_it() for result in ran]

    if not calls:
        return {}
    try:
        results = run_job(work, [graph], calls, deadlines.after_run(slowest_op))
    except UnrunnableError:
        return {}
    return {result.inputs: result for result in results}


def repeated_examples(example_inputs: object) -> dict[int, int]:
    """For each flat input that is the very tensor of an earlier one, that one's position."""
    positions: dict[int, int] = {}
    repeats = {}
    for position, leaf in enumerate(pytree.tree_leaves(example_inputs)):
        if torch.is_tensor(leaf) and positions.setdefault(id(leaf), position) != position:
            repeats[position] = positions[id(leaf)]
    return repeats


def _is_finite(result: RunResult) -> bool:
    tensors = (output for output in result.outputs if made_up.is_plain(output))
    # The extremes tell, and take no memory. They are NaN if any element is.
    extremes = (tensor.float().aminmax() for tensor in tensors if tensor.is_floating_point())
    return all(math.isfinite(low) and math.isfinite(high) for low, high in extremes)
