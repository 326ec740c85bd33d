"""One run that the runtime is to make, and the check that its answer gives."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphscope.execute.copies import storage_of
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import arguments, holds_nan
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult, Write
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.runtime.delegate_program import DelegateCall
from graphscope.execute.runtime.jobs import Answer, NoResult, Outputs, RunMethod, RunReferenceModel
from graphscope.model import Check
from graphscope.verify.rounding.closeness import Tolerances, differences, tolerance, tolerances
from graphscope.verify.rounding.noise import is_quantized
from graphscope.verify.rounding.wider import fault_among

_ERROR_OF_A_TERM = 1e-9
"""A portable kernel adds its terms up one by one, so a sum of a million is off by 1e-3."""
_SPREAD_DB = 3.0
"""By how much the rounding of one method may vary from call to call."""


@dataclass(frozen=True, eq=False)
class RuntimeRun:
    """Of a whole method, of one delegate, or of a graph that a backend has compiled."""

    check: Check
    """Its step, its part and its nodes."""
    job: RunMethod | RunReferenceModel
    expected: RunResult
    """What PyTorch gives."""
    prefix: str = ""
    """Of the paths of the ops that it runs."""
    delegate: DelegateCall | None = None


def prefix_of(check: Check) -> str:
    """What the paths of the nodes in its method begin with."""
    return "" if check.method is None else f"{check.method}/"


def compare(
    planned: RuntimeRun, answer: Answer, method_refused: bool, accepted_db: float = math.inf
) -> Check:
    """`accepted_db` is an SQNR that rounding was found to explain, on another call."""
    if isinstance(answer, NoResult):
        # A delegate runs alone in a program of graphscope's making, which may be what is refused.
        refused = answer.refused and method_refused
        check = replace(planned.check, detail=answer.reason, said=answer.said, refused=refused)
        return replace(check, outcome="differs" if refused else "not checked")
    assert isinstance(answer, Outputs)
    actual = as_result(planned.expected, answer)
    if actual is None:
        detail = (
            f"it gives {len(answer.values)} outputs, and PyTorch {len(planned.expected.outputs)}"
        )
        return replace(planned.check, outcome="not checked", detail=detail)
    return _compare_results(planned.check, planned.expected, actual, accepted_db)


def as_result(ran: RunResult, answer: Answer) -> RunResult | None:
    """What PyTorch gave, with the runtime's values. None if it has none, or too few."""
    if not isinstance(answer, Outputs):
        return None
    extra = len(answer.values) - len(ran.outputs)
    if extra < 0 or not answer.values:
        return None
    # The runtime's buffers cannot be read. Mutated inputs come first among its outputs.
    writes = dict(ran.as_the_caller_sees_it().writes)
    mutated = [target for target in ran.graph.weights.writes if isinstance(target, int)]
    if len(mutated) == extra:
        inputs = arguments(ran.graph, ran.inputs)
        for position, value in zip(mutated, answer.values, strict=False):
            if torch.is_tensor(value):
                writes[f"input {position}"] = Write(inputs[position], value)
    outputs = tuple(map(_signed_as, ran.outputs, answer.values[extra:]))
    return replace(ran, outputs=outputs, writes=writes, untaken=())


def _compare_results(check: Check, ran: RunResult, actual: RunResult, accepted_db: float) -> Check:
    expected, relative = ran.as_the_caller_sees_it(), tolerance_for(ran)
    found = differences(expected, actual, relative)
    if not found:
        return replace(check, outcome="not checked", detail="it has no results to compare")
    worst = found[0]
    check = replace(check, error=worst.error, sqnr=worst.sqnr, detail=worst.as_rounding)
    if worst.close:
        return replace(check, outcome="same")
    rounded = replace(check, outcome="quantized" if is_quantized(ran.graph) else "same")
    if worst.sqnr is not None and worst.sqnr >= accepted_db - _SPREAD_DB:
        return rounded
    if is_quantized(ran.graph) and holds_nan(ran.inputs.leaves):
        detail = f"{worst}, which may be no fault: an input's NaN has no quantized value"
        return replace(check, outcome="not checked", detail=detail)
    try:
        wrong = run_again(lambda: fault_among(expected, actual, relative), ran)
    except UnrunnableError as error:
        detail = f"{worst}, which may be no fault: {error.reason}"
        return replace(check, outcome="not checked", detail=detail, said=error.said)
    if wrong is None:
        return rounded
    return replace(check, outcome="differs", detail=str(wrong), error=wrong.error, sqnr=wrong.sqnr)


def tolerance_for(ran: RunResult) -> Tolerances:
    of_depth = runtime_tolerance(0.0, max(depths(ran.graph).values()))
    return tolerances(ran, at_least=max(of_depth, _longest_sum(ran) * _ERROR_OF_A_TERM))


def _longest_sum(ran: RunResult) -> int:
    """About how many terms a reduction may have: a whole dimension, or all for one output."""
    inputs = [leaf for leaf in ran.inputs.leaves if storage_of(leaf) is not None]
    outputs = [leaf.numel() for leaf in ran.outputs if storage_of(leaf) is not None]
    fewest = max(min(outputs, default=1), 1)
    return max((max(0, leaf.numel() // fewest, *leaf.shape) for leaf in inputs), default=0)


def depths(graph: RunnableGraph) -> dict[str, int]:
    """For each op, the length of the longest chain of calls that leads to it."""
    found: list[int] = []
    for op in graph.ops:
        if isinstance(op.target, RunnableGraph):
            own = max(1, *depths(op.target).values())
        else:
            own = 1 if op.calls else 0
        found.append(own + max((found[read] for read in op.reads), default=0))
    return {op.name: depth for op, depth in zip(graph.ops, found, strict=True)}


def runtime_tolerance(epsilon: float, depth: int) -> float:
    """The errors of different kernels are independent, so they grow as the root of their number."""
    return max(tolerance(0.0) * float(max(depth, 1) ** 0.5), tolerance(epsilon))


def _signed_as(expected: Any, actual: Any) -> Any:
    """A reference model may give an unsigned result as the same bits with a sign."""
    if not torch.is_tensor(expected) or not torch.is_tensor(actual):
        return actual
    if expected.dtype == torch.uint8 and actual.dtype == torch.int8:
        return actual.view(torch.uint8)
    return actual
