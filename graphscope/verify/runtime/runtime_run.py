"""One run that the runtime is to make, and the check that its answer gives."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.runtime.delegate_program import DelegateCall
from graphscope.execute.runtime.jobs import Answer, NoResult, Outputs, RunMethod, RunReferenceModel
from graphscope.model import Check
from graphscope.verify.rounding.closeness import differences, tolerance
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized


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


def compare(planned: RuntimeRun, answer: Answer, method_refused: bool) -> Check:
    if isinstance(answer, NoResult):
        # A delegate runs alone in a program of graphscope's making, which may be what is refused.
        refused = answer.refused and method_refused
        check = replace(planned.check, detail=answer.reason, said=answer.said, refused=refused)
        return replace(check, outcome="differs" if refused else "not checked")
    assert isinstance(answer, Outputs)
    count = len(planned.expected.outputs)
    if not 0 < count <= len(answer.values):
        detail = f"it gives {len(answer.values)} outputs, and PyTorch {count}"
        return replace(planned.check, outcome="not checked", detail=detail)
    # Mutated inputs come first among the runtime's outputs.
    return _compare_outputs(planned.check, planned.expected, answer.values[-count:])


def _compare_outputs(check: Check, ran: RunResult, outputs: list[Any]) -> Check:
    expected = replace(ran, writes={}, untaken=())  # The runtime's buffers cannot be read.
    actual = replace(expected, outputs=tuple(map(_signed_as, expected.outputs, outputs)))
    relative = runtime_tolerance(ran.epsilon, max(depths(ran.graph).values()))
    found = differences(expected, actual, relative)
    worst = found[0]
    check = replace(check, error=worst.error, sqnr=worst.sqnr)
    if worst.close:
        return replace(check, outcome="same", detail=worst.as_rounding)
    if ran.written_buffers:
        detail = "the runtime does not start from a mutated buffer's contents"
        return replace(check, outcome="not checked", detail=detail)
    try:
        wrong = run_again(lambda: beyond_rounding(ran, found), ran)
    except UnrunnableError as error:
        detail = f"{worst}, and its rounding is unknown: {error.reason}"
        return replace(check, outcome="not checked", detail=detail, said=error.said)
    if wrong is not None:
        check = replace(check, error=wrong.error, sqnr=wrong.sqnr)
        return replace(check, outcome="differs", detail=str(wrong))
    check = replace(check, detail=worst.as_rounding)
    return replace(check, outcome="quantized" if is_quantized(ran.graph) else "same")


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
