"""Makes each call of a method in the eager model and in its export, side by side."""

import copy
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import RunResult, failing_op, is_assertion, node_values, run_in_turn
from graphscope.verify.eager.model import EagerModel
from graphscope.verify.rounding.closeness import ValueDifference, differences, tolerances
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

    @property
    def fails_a_guard(self) -> bool:
        return self.failure is not None and self.node is None


def try_row(model: EagerModel, first: RunResult, row: Sequence[Inputs]) -> list[Trial]:
    """A trial for each call, or up to one that ends the child. `first` ran on the example."""
    tried = {len(row): _in_one_child(model, first, row)}

    def ends_the_child(count: int) -> bool:
        tried[count] = _in_one_child(model, first, row[:count])
        return isinstance(tried[count], UnrunnableError)

    whole = tried[len(row)]
    if isinstance(whole, list):
        return whole
    if isinstance(whole, StoppedError) and whole.timed_out:
        # To seek the slow call would take as long again, several times over.
        done = int(len(row) > 1 and not ends_the_child(1))
        blamed = row[done:]
    else:
        done = bisect_left(range(1, len(row)), True, key=ends_the_child)
        blamed = row[done : done + 1]
    trials = tried.get(done, [])
    assert isinstance(trials, list)
    return trials + [Trial(call, UnrunnableError(whole.reason, whole.said)) for call in blamed]


def _in_one_child(
    model: EagerModel, first: RunResult, row: Sequence[Inputs]
) -> list[Trial] | UnrunnableError:
    def work() -> list[Trial]:
        model.prepare()
        results = run_in_turn(first.graph, [call for call in row if not _repeats(call, first)])
        trials = []
        failed: set[Inputs | None] = set()
        for call in row:
            ran = None
            if call.previous not in failed:
                ran = first if _repeats(call, first) else next(results)
            if not isinstance(ran, RunResult):
                failed.add(call)
            trials.append(_trial(model, first, call, ran))
        return trials

    # A whole call of the model counts as one op.
    time_limit = deadlines.FIRST_RUN + first.slowest_op * len(first.graph.by_path)
    try:
        return run_job(work, [first.graph], row, time_limit)
    except UnrunnableError as error:
        return copy.copy(error)


def _repeats(call: Inputs, first: RunResult) -> bool:
    """Whether the graph is known to give for it what it gave at first."""
    is_example = call.args is first.inputs.args and call.kwargs is first.inputs.kwargs
    return is_example and not first.written_buffers


def _trial(
    model: EagerModel, first: RunResult, call: Inputs, ran: RunResult | UnrunnableError | None
) -> Trial:
    """`ran` is None if the graph has no state to go on from, as it failed on the call before."""
    try:
        eager = model.call(call, like=ran if isinstance(ran, RunResult) else first)
    except UnrunnableError as error:
        return Trial(call, UnrunnableError(error.reason, error.said))
    seen = eager.as_the_caller_sees_it()
    if ran is None:
        return Trial(call, seen)
    if isinstance(ran, UnrunnableError):
        op = failing_op(first.graph, call)
        node = None if op is None or is_assertion(op) else op.name
        return Trial(call, seen, wrong=True, failure=ran, node=node)
    relative = tolerances(ran)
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
