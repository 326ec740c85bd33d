"""The last end: decides whether a finished method computes what the eager model does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphscope.analysis.wording import decibels
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult
from graphscope.model import Check
from graphscope.verify.accuracy.sqnr import Sqnr
from graphscope.verify.calls.calls import named
from graphscope.verify.rounding.closeness import ValueDifference, differences
from graphscope.verify.rounding.noise import is_quantized
from graphscope.verify.rounding.wider import fault_among
from graphscope.verify.runtime.in_pytorch import InPyTorch, Results
from graphscope.verify.runtime.reference import EAGER_MODEL, Reference
from graphscope.verify.runtime.runtime_run import tolerance_for

_ADDS_UP_DB = 40.0
"""The rounding of many steps, each of which came out the same, may add up to this."""


@dataclass(frozen=True, eq=False)
class Finish:
    """What a method really gives, or what stands in for that."""

    results: Results
    why_in_pytorch: str | None = None
    """Why they are not the runtime's."""

    @property
    def remark(self) -> str:
        if self.why_in_pytorch is None:
            return ""
        return f"; this is the last graph that runs in PyTorch, since {self.why_in_pytorch}"


@dataclass(frozen=True, eq=False)
class Distance:
    call: Inputs
    worst: ValueDifference

    @property
    def sqnr(self) -> float:
        return -math.inf if self.worst.sqnr is None else self.worst.sqnr


def distances(model: Results, finish: Results) -> list[Distance]:
    """For each call that both have results for: those beyond rounding first, the worst first."""
    found = []
    for call, actual in finish.items():
        if call in model and len(model[call].outputs) == len(actual.outputs):
            measured = differences(model[call], actual, tolerance_for(actual))
            found += [Distance(call, worst) for worst in measured[:1]]
    return sorted(found, key=lambda each: (each.worst.close, each.sqnr))


def final_check(method: Check, seen: InPyTorch, finish: Finish, faults: Sequence[Check]) -> Check:
    """`faults` are the method's other checks that differ. Each answers for itself, but a span."""
    check = replace(method, kind="final", outcome="not checked")
    check = replace(check, in_pytorch=finish.why_in_pytorch is not None)
    reference = seen.reference
    found = distances(seen.model, finish.results)
    if reference is not None and found:
        check = _measured(check, reference, seen, finish, found)
    elif reference is None:
        check = replace(check, detail="no graph before it runs in PyTorch, to be compared with")
    else:
        check = replace(check, detail="neither it nor the model gave results that can be compared")
    if not faults:
        return check
    fault = faults[0]
    check = replace(check, outcome="differs", secondary=fault.since is None, since=fault.since)
    if fault.since is None and fault.cause is None and not fault.refused and found:
        return replace(check, detail=str(found[0].worst))
    return replace(check, detail=fault.detail, said=fault.said, refused=fault.refused)


def _measured(
    check: Check, reference: Reference, seen: InPyTorch, finish: Finish, found: list[Distance]
) -> Check:
    worst = found[0].worst
    remark = finish.remark
    if reference.name != EAGER_MODEL:
        remark = f", against {reference.name}{remark}"
    compared = {each.call for each in found}
    inputs = named([call for call in finish.results if call in compared])
    check = replace(check, detail=f"{worst}{remark}", inputs=inputs, error=worst.error)
    if reference.quantized or is_quantized(reference.first) or reference.floats is not None:
        sqnr, origin = _accuracy(reference, seen, finish.results)
        check = replace(check, outcome="quantized", sqnr=sqnr, inputs=origin)
        on_example = _pooled(seen.floats, finish.results, [reference.calls.example])
        check = replace(check, example_sqnr=on_example)
        if sqnr is not None:
            detail = f"its SQNR against the model in float is {decibels(sqnr)}{finish.remark}"
            check = replace(check, detail=detail, error=None)
        if not reference.differs or worst.close:
            return check
        return replace(check, outcome="differs", secondary=True)
    check = replace(check, sqnr=worst.sqnr)
    same = replace(check, outcome="same", detail=f"{worst.as_rounding}{remark}")
    if worst.close:
        return same
    if reference.differs:
        return replace(check, outcome="differs", secondary=True, inputs=found[0].call.name)
    if reference.meant:
        return replace(check, detail=reference.meant, difference=str(worst))
    call = found[0].call
    try:
        if found[0].sqnr >= _ADDS_UP_DB or _is_rounding(seen.model[call], finish.results[call]):
            return same
    except UnrunnableError as error:
        return replace(check, detail=error.reason, said=error.said, difference=str(worst))
    return replace(check, outcome="differs", inputs=call.name)


def _accuracy(reference: Reference, seen: InPyTorch, actual: Results) -> tuple[float | None, str]:
    """Against the model in float, which is unknown if it came quantized."""
    floats = seen.floats
    batches = reference.calls.for_accuracy(actual.keys() & (floats or actual).keys())
    return _pooled(floats, actual, batches.inputs), batches.origin


def _pooled(floats: Results, actual: Results, calls: Sequence[Inputs]) -> float | None:
    pooled = Sqnr()
    for call in calls:
        if call in floats and call in actual:
            pooled.add(floats[call].outputs, actual[call].outputs)
    return pooled.decibels


def _is_rounding(expected: RunResult, actual: RunResult) -> bool:
    return run_again(lambda: fault_among(expected, actual, tolerance_for(actual)), expected) is None
