"""Chooses a method's calls, by what its first graph takes and does."""

from collections.abc import Sequence

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, run_in_turn
from graphscope.execute.runnable import RunnableGraph
from graphscope.verify.calls import made_up
from graphscope.verify.calls.calls import Calls, RuledOut
from graphscope.verify.calls.form import InputForm


def choose_calls(form: InputForm, first: RunResult, repeats: Sequence[int]) -> Calls:
    """`first` is the run on the example, whose inputs at `repeats` were an earlier one's tensor."""
    has_state = any(weight.written for weight in first.graph.weight_copies)
    calls = list(form.calls_after(first.inputs)) if has_state else []
    if repeats:
        calls.append(form.distinct(repeats))
    sizes = list(form.other_sizes())
    ran = results_on(first.graph, [*calls, *(counting for counting, _ in sizes)], first.slowest_op)
    # What counts up may be tokens, and then counting on leaves the vocabulary.
    calls += [counting if counting in ran else repeating for counting, repeating in sizes]
    ruled_out = tuple(RuledOut(inputs, guard) for inputs, guard in form.ruled_out_sizes())
    chosen = Calls(form, first.inputs, has_state, tuple(calls), ruled_out=ruled_out)
    if not _is_finite(first):
        return chosen
    # Made-up values that overflow are none that the model is meant for.
    return chosen.without(call for call, result in ran.items() if not _is_finite(result))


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
    return all(
        bool(tensor.float().isfinite().all()) for tensor in tensors if tensor.is_floating_point()
    )
