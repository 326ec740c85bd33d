"""The first end: decides whether an export computes what the eager model does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from graphscope.model import Check
from graphscope.verify.calls.calls import Calls, RuledOut, named
from graphscope.verify.calls.given import Given
from graphscope.verify.calls.sizes import Guard
from graphscope.verify.eager.first_node import first_unknown_node
from graphscope.verify.eager.model import EagerModel
from graphscope.verify.eager.trials import Trial, try_row

_ASSERTION = Guard("an assertion in its graph")


@dataclass(frozen=True, eq=False)
class FirstEnd:
    check: Check
    calls: Calls
    """Without those that prove nothing. Of those ruled out, only where the graph is wrong."""
    results: Mapping[Inputs, RunResult] = field(default_factory=dict)
    """The eager model's."""


def check_export(
    step: int, model: EagerModel, first: RunResult, calls: Calls, given: Given
) -> FirstEnd:
    """`first` is the export's run on the example. `given` is told what the model refuses."""
    rows = _rows(calls)
    tried = [try_row(model, first, row) for row in rows]
    if isinstance(tried[0][0].eager, UnrunnableError) and len(rows[0]) > 1:
        # A later call may have crashed the child.
        tried[0][:1] = try_row(model, first, rows[0][:1])
    trials = {trial.inputs: trial for row in tried for trial in row}
    on_example = trials[calls.example].eager
    if isinstance(on_example, UnrunnableError):
        check = Check(step, "eager", "not checked", on_example.reason, said=on_example.said)
        return FirstEnd(check, replace(calls, ruled_out=()))

    results = {}
    for call, trial in trials.items():
        if isinstance(trial.eager, RunResult):
            results[call] = trial.eager
        else:
            given.note_refused(call, trial.eager.reason)
    set_aside = {ruled_out.inputs for ruled_out in calls.ruled_out}
    asserted = [call for call in calls.others if trials[call].failure and not trials[call].node]
    for call in asserted:
        given.note_refused(call, f"it fails {_ASSERTION.text}")
    ruled_out = [each for each in calls.ruled_out if trials[each.inputs].wrong]
    ruled_out += [RuledOut(call, _ASSERTION) for call in asserted if call.previous is None]
    proving = calls.without(call for call in trials if call not in results or call in asserted)

    skipped = set_aside | (set(calls.others) - set(proving.others))
    counted = [trial for call, trial in trials.items() if call in results and call not in skipped]
    wrong = next((trial for trial in counted if trial.wrong), None)
    if wrong is None:
        check = _agreement(step, counted)
    else:
        row = next(row for row in rows if wrong.inputs in row)
        check = _fault(step, wrong, model, first, row)
    kept = (*proving.all, *(each.inputs for each in ruled_out))
    results = {call: results[call] for call in kept}
    return FirstEnd(check, replace(proving, ruled_out=tuple(ruled_out)), results)


def _rows(calls: Calls) -> list[list[Inputs]]:
    """A model may keep state in Python, so it gets a second call even if its graph keeps none."""
    rows = calls.rows
    ruled_out = [each.inputs for each in calls.ruled_out]
    if calls.has_state:
        return rows + [[call] for call in ruled_out]
    example, *others = rows[0]
    return [[example, replace(example, name="a second call"), *others, *ruled_out]]


def _agreement(step: int, trials: Sequence[Trial]) -> Check:
    measured = (trial.worst for trial in trials if trial.worst is not None)
    worst = min(measured, key=lambda each: -math.inf if each.sqnr is None else each.sqnr)
    inputs = named([trial.inputs for trial in trials])
    detail = worst.as_rounding
    return Check(step, "eager", "same", detail, error=worst.error, sqnr=worst.sqnr, inputs=inputs)


def _fault(
    step: int, trial: Trial, model: EagerModel, first: RunResult, row: list[Inputs]
) -> Check:
    check = Check(step, "eager", "differs", inputs=trial.inputs.name)
    if trial.failure is not None:
        reason, said = trial.failure.reason, trial.failure.said
        return replace(check, detail=reason, said=said, nodes=(str(trial.node),), refused=True)
    assert trial.worst is not None
    node = first_unknown_node(model, first, row[: row.index(trial.inputs) + 1])
    nodes = (node or first.graph.output.name,)
    worst = trial.worst
    return replace(check, detail=str(worst), nodes=nodes, error=worst.error, sqnr=worst.sqnr)
