"""What PyTorch gives for a finished method, worked out before the user can edit its weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import torch
from torch import fx

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, user_inputs
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Check
from graphscope.verify.calls.calls import Calls
from graphscope.verify.calls.choice import results_on
from graphscope.verify.runtime import buffers, start
from graphscope.verify.runtime.reference import Reference

Results: TypeAlias = Mapping[Inputs, RunResult]
"""What a caller sees of each call."""


@dataclass(frozen=True, eq=False)
class FinishedMethod:
    result: Callable[[], RunResult]
    """Runs the graph that `to_executorch` left, on the example."""
    reference: Reference | None


@dataclass(frozen=True, eq=False)
class InPyTorch:
    """Each graph starts with the buffers that the file gives it."""

    reference: Reference | None
    """Its calls are those that the file has room for."""
    finished: Results = field(default_factory=dict)
    why_not: UnrunnableError | None = None
    """Why the finished graph does not run."""
    checked: Results = field(default_factory=dict)
    """Of the last graph that could be compared with the model."""
    model: Results = field(default_factory=dict)
    floats: Results = field(default_factory=dict)
    """Of the model in float, on the example and on the batches for accuracy."""
    ruled_out: Results = field(default_factory=dict)
    """Of the finished graph, which has no guards."""
    lost_contents: Check | None = None

    @property
    def nearest(self) -> Results:
        """What the runtime's results are held against."""
        return self.finished or self.checked

    @property
    def rows(self) -> list[list[Inputs]]:
        if self.reference is None:
            return [list(self.nearest)]
        rows = self.reference.calls.rows
        return [[call for call in row if call in self.nearest] for row in rows]


def in_pytorch(method: FinishedMethod, exported: Any, check: Check) -> InPyTorch:
    """`exported` is the method's finished program, and `check` names it."""
    reference, not_stored = method.reference, start.not_stored(exported)
    ran, why_not = None, None
    try:
        ran = method.result().as_the_caller_sees_it()
    except UnrunnableError as error:
        why_not = UnrunnableError(error.reason, error.said)
    if reference is None:
        finished = {} if ran is None else _results(ran.graph, not_stored, [ran.inputs], ran)
        return InPyTorch(None, finished, why_not)

    calls = _within_plan(reference.calls, user_inputs(exported))
    seen = InPyTorch(replace(reference, calls=calls), why_not=why_not)
    if ran is not None:
        finished = _results(ran.graph, not_stored, calls.all, ran)
        ruled_out = _results(ran.graph, not_stored, [each.inputs for each in calls.ruled_out], ran)
        seen = replace(seen, finished=finished, checked=finished, ruled_out=ruled_out)
    if ran is None or reference.since is not None:
        seen = replace(seen, checked=_results(reference.checked, not_stored, calls.all, ran))

    # What a run has left in a buffer since the export is no part of the model.
    emptied = not_stored & reference.began_empty
    model = {call: reference.eager[call] for call in calls.all if call in reference.eager}
    others = [call for call in calls.all if call not in model]
    seen = replace(seen, model=model | _results(reference.first, emptied, others, None))
    floats = reference.in_float
    if floats is reference.first and not buffers.with_contents(floats, not_stored - emptied):
        seen = replace(seen, floats=seen.model)
    elif floats is not None:
        batches = list(dict.fromkeys((calls.example, *calls.for_accuracy(seen.checked).inputs)))
        seen = replace(seen, floats=_results(floats, not_stored, batches, None))
    if seen.nearest:
        graph = reference.checked if ran is None else ran.graph
        lost = buffers.with_contents(graph, not_stored - emptied)
        full = buffers.emptied(graph, emptied)
        found = buffers.lost_contents(check, full, lost, seen.nearest) if lost else None
        seen = replace(seen, lost_contents=found)
    return seen


def _results(
    graph: RunnableGraph, empty: set[str], calls: Sequence[Inputs], known: RunResult | None
) -> dict[Inputs, RunResult]:
    graph = buffers.emptied(graph, empty)
    results = {}
    if known is not None and known.graph is graph and known.inputs in calls:
        results[known.inputs] = known
    others = [call for call in calls if call not in results]
    return results | results_on(graph, others, None if known is None else known.slowest_op)


def _within_plan(calls: Calls, nodes: Sequence[fx.Node]) -> Calls:
    """A size without a maximum is planned as the example's, which `capped-size` tells of."""

    def has_room(call: Inputs) -> bool:
        for value, node in zip(call.args, nodes, strict=False):
            planned = getattr(node.meta.get("spec"), "shape", ())
            sizes = zip(value.shape if torch.is_tensor(value) else (), planned, strict=False)
            if any(type(most) is int and size > most for size, most in sizes):
                return False
        return True

    ruled_out = tuple(each for each in calls.ruled_out if has_room(each.inputs))
    within = calls.without(call for call in calls.others if not has_room(call))
    return replace(within, ruled_out=ruled_out)
