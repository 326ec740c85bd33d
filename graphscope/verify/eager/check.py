"""The first end: decides whether an export computes what the eager model does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from graphscope.model import Check
from graphscope.verify.calls.calls import Calls, named
from graphscope.verify.calls.given import Given
from graphscope.verify.eager.first_node import first_unknown_node
from graphscope.verify.eager.model import EagerModel
from graphscope.verify.eager.rows import Rows
from graphscope.verify.eager.trials import Trial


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
    tried = Rows(model, first, calls, given)
    tried.make()
    refusal = tried.trials[calls.example].eager
    if isinstance(refusal, UnrunnableError):
        check = Check(step, "eager", "not checked", refusal.reason, said=refusal.said)
        return FirstEnd(check, replace(calls, ruled_out=()))

    proving = tried.calls
    set_aside = {each.inputs for each in proving.ruled_out}
    rows = [[call for call in row if call not in set_aside] for row in tried.rows]
    counted = [tried.trials[call] for row in rows for call in row]
    wrong = next((trial for trial in counted if trial.wrong), None)
    if wrong is None:
        check = _agreement(step, counted)
    else:
        row = next(row for row in rows if wrong.inputs in row)
        check = _fault(step, wrong, model, first, row)
    ruled_out = [each for each in proving.ruled_out if tried.trials[each.inputs].wrong]
    ruled_out += tried.asserted
    kept = (tried.trials[call] for call in (*proving.all, *(each.inputs for each in ruled_out)))
    results = {trial.inputs: trial.eager for trial in kept if isinstance(trial.eager, RunResult)}
    return FirstEnd(check, replace(proving, ruled_out=tuple(ruled_out)), results)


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
