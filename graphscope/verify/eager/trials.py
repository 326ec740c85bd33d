"""Makes each call of a method in the eager model and in its export, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, failing_op, is_assertion, node_values, run_in_turn
from graphscope.verify.eager.model import EagerModel
from graphscope.verify.rounding.closeness import ValueDifference, differences, tolerance
from graphscope.verify.rounding.wider import fault_among


@dataclass(frozen=True, eq=False)
class Trial:
    inputs: Inputs
    eager: RunResult | UnrunnableError
    """What the model's caller sees, or why the call proves nothing."""
    worst: ValueDifference | None = None
    """None unless both gave a result."""
    wrong: bool = False
    """The graph gave other results, or none."""
    failure: UnrunnableError | None = None
    """Why the graph gave none."""
    node: str | None = None
    """Where it failed. None if that was one of its assertions, which are guards."""


def try_row(model: EagerModel, first: RunResult, row: Sequence[Inputs]) -> list[Trial]:
    """A trial for each call, in one child. `first` is the graph's run on the example."""

    def work() -> list[Trial]:
        model.prepare()
        results = run_in_turn(first.graph, [call for call in row if not _repeats(call, first)])
        trials = []
        for call in row:
            ran = first if _repeats(call, first) else next(results)
            trials.append(_trial(model, first, call, ran))
        return trials

    # A whole call of the model counts as one op.
    time_limit = deadlines.FIRST_RUN + first.slowest_op * len(first.graph.by_path)
    try:
        return run_job(work, [first.graph], row, time_limit)
    except UnrunnableError as error:
        return [Trial(call, UnrunnableError(error.reason, error.said)) for call in row]


def _repeats(call: Inputs, first: RunResult) -> bool:
    """Whether the graph is known to give for it what it gave at first."""
    is_example = call.args is first.inputs.args and call.kwargs is first.inputs.kwargs
    return is_example and not first.written_buffers


def _trial(
    model: EagerModel, first: RunResult, call: Inputs, ran: RunResult | UnrunnableError
) -> Trial:
    try:
        eager = model.call(call, like=first if isinstance(ran, UnrunnableError) else ran)
    except UnrunnableError as error:
        return Trial(call, UnrunnableError(error.reason, error.said))
    seen = eager.as_the_caller_sees_it()
    if isinstance(ran, UnrunnableError):
        op = failing_op(first.graph, call)
        node = None if op is None or is_assertion(op) else op.name
        return Trial(call, seen, wrong=True, failure=ran, node=node)
    relative = tolerance(ran.epsilon)
    found = differences(eager, ran, relative)
    if not found:
        return Trial(call, UnrunnableError("the model has no results to compare"))
    try:
        if found[0].close or fault_among(replace(ran, inputs=call), eager, relative) is None:
            return Trial(call, seen, found[0])
    except UnrunnableError as error:
        return Trial(call, UnrunnableError(error.reason, error.said))
    if node_values(ran, wanted=()).random:
        return Trial(call, UnrunnableError("the model draws its random numbers in another way"))
    return Trial(call, seen, found[0], wrong=True)
