"""Runs the programs of a lowering for their results, and times them against another's."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from graphscope.execute.copies import Copies
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.runtime.job_file import JobFile
from graphscope.execute.runtime.jobs import Outputs, RunMethod, RuntimeJob, TimeInTurns, Turns
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.execute.weights import weights_of
from graphscope.experiments.improve.calls import Call
from graphscope.experiments.improve.lowering import Lowered
from graphscope.experiments.improve.times import stored
from graphscope.verify.calls.choice import results_on

Results: TypeAlias = Mapping[Call, Sequence[Any]]
"""A call that gave no result is left out."""


@dataclass(frozen=True, eq=False)
class Ran:
    """What two lowerings gave on the same calls."""

    old: Results
    new: Results
    in_runtime: bool
    turns: Mapping[Call, Turns]
    """For the first call of each method that could be timed."""


def run_both(calls: Sequence[Call], old: Lowered, new: Lowered) -> Ran:
    """In the runtime if that runs each method of `old`, and else in PyTorch."""
    with suppress(UnrunnableError), closing(JobFile()) as file:
        ran = _in_runtime(calls, old, new, file)
        if has_each_method(ran.old, calls):
            return ran
    return Ran(_in_pytorch(calls, old), _in_pytorch(calls, new), False, {})


def has_each_method(results: Results, calls: Sequence[Call]) -> bool:
    return len(_first_calls(list(results))) == len(_first_calls(calls))


def _first_calls(calls: Sequence[Call]) -> list[Call]:
    firsts: dict[tuple[int, str], Call] = {}
    for call in calls:
        firsts.setdefault((call.program, call.method), call)
    return list(firsts.values())


def _in_runtime(calls: Sequence[Call], old: Lowered, new: Lowered, file: JobFile) -> Ran:
    """One worker does it all. It keeps a program, with its state, until another is asked for."""
    olds, news = stored(old, file), stored(new, file)
    inputs = {call: file.add_value(list(call.inputs.args)) for call in calls}
    timed = _first_calls(calls)
    jobs: list[RuntimeJob] = []
    for programs in (olds, news):
        jobs += [RunMethod(programs[call.program], call.method, inputs[call]) for call in calls]
    for call in timed:
        jobs.append(TimeInTurns(olds[call.program], news[call.program], call.method, inputs[call]))
    answers = iter(run_in_runtime(jobs, file))

    def next_results() -> Results:
        pairs = zip(calls, answers, strict=False)
        return {call: answer.values for call, answer in pairs if isinstance(answer, Outputs)}

    old_results, new_results = next_results(), next_results()
    pairs = zip(timed, answers, strict=True)
    turns = {call: answer for call, answer in pairs if isinstance(answer, Turns)}
    return Ran(old_results, new_results, True, turns)


def _in_pytorch(calls: Sequence[Call], lowered: Lowered) -> Results:
    """Each delegate is run as the graph that its backend was given."""
    results = {}
    for first in _first_calls(calls):
        program = lowered.managers[first.program].exported_program(first.method)
        row: dict[Call, Inputs] = {}
        previous = None
        for call in calls:
            if (call.program, call.method) == (first.program, first.method):
                previous = row[call] = replace(call.inputs, previous=previous)
        with suppress(UnrunnableError), isolated():
            graph = freeze(program.graph, program.graph_module, [weights_of(program)], Copies())
            ran = results_on(graph, list(row.values()), None)
            for call, inputs in row.items():
                if inputs in ran:
                    results[call] = ran[inputs].outputs
    return results
