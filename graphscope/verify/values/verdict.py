"""Decides what a step did to a graph's results."""

from contextlib import suppress
from dataclasses import replace

import torch
from torch._ops import OpOverload

from graphscope.execute import operators
from graphscope.execute.emulation import Emulated
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Check, Lineage
from graphscope.verify.rounding.closeness import differences, tolerance
from graphscope.verify.values.origin import Compared, counterparts, origin_of_difference
from graphscope.verify.values.state import State

_QUANTIZED_TYPES = {torch.int8, torch.uint8, torch.int16}


def judge(step: int, old: State, new: State, lineage: Lineage, explained: bool) -> Check:
    """`explained`: an inner step answers for any difference, so its origin need not be sought."""
    try:
        return _judge(step, old, new, lineage, explained)
    except UnrunnableError as error:
        return Check(step, "values", "not checked", error.reason, said=error.said)


def _judge(step: int, old: State, new: State, lineage: Lineage, explained: bool) -> Check:
    # The graph before runs first, since its speed sets the deadline of the graph after.
    with suppress(UnrunnableError):
        old.result()
    try:
        after = new.result()
    except StoppedError as error:
        return _stopped(step, old, new, error, explained)
    before = old.result()
    _require_comparable(before, after)
    found = differences(before, after, tolerance(before.epsilon))
    if not found:
        raise UnrunnableError("the graph has no results to compare")
    worst = found[0]
    differs = Check(step, "values", "differs", str(worst), error=worst.error, sqnr=worst.sqnr)
    same = replace(differs, outcome="same", detail=worst.as_rounding)
    excused = replace(differs, outcome="not checked", difference=str(worst))
    if worst.close:
        return same
    if _training_norms(before.graph) != _training_norms(after.graph):
        reason = "a batch norm is switched between training and evaluation"
        return replace(excused, detail=reason, nodes=(after.graph.output.name,))
    if explained:
        return replace(differs, secondary=True)

    pairs = counterparts(old.snapshot, new.snapshot, lineage)
    compared = Compared(before, after, old.snapshot, new.snapshot, pairs)
    origin = run_again(lambda: origin_of_difference(compared), before, after)
    if origin is None:
        return same
    if origin.quantizes and worst.sqnr is not None:
        return replace(differs, outcome="quantized", nodes=origin.nodes)
    new.method.meaningful |= origin.meta_keys
    if origin.excuse:
        return replace(excused, detail=origin.excuse, nodes=origin.nodes)
    return replace(differs, nodes=origin.nodes)


def _stopped(step: int, old: State, new: State, error: StoppedError, explained: bool) -> Check:
    """The graph after crashed or did not end. That is the step's fault if the graph before ran."""
    old.result()
    assert isinstance(new.graph, RunnableGraph)
    op = new.graph.by_path.get(error.node)
    # The device runs neither graphscope's emulation nor a backend's stand-in.
    if op is None or isinstance(op.target, Emulated) or operators.is_stand_in(op.target):
        raise error
    # A node that a pass has retargeted keeps the name of its old operator.
    called = operators.name_of(op.target)
    subject = error.node if called == op.name else f"{error.node} ({called})"
    detail, nodes = f"{subject} {error.ending}", (error.node,)
    return Check(step, "values", "differs", detail, nodes, secondary=explained, refused=True)


def _require_comparable(before: RunResult, after: RunResult) -> None:
    if len(before.outputs) != len(after.outputs):
        counts = f"{len(before.outputs)} to {len(after.outputs)}"
        raise UnrunnableError(f"the number of outputs went from {counts}")
    for old, new in zip(before.outputs, after.outputs, strict=True):
        if not isinstance(old, torch.Tensor) or not isinstance(new, torch.Tensor):
            continue
        one_is_float = old.is_floating_point() != new.is_floating_point()
        if one_is_float and {old.dtype, new.dtype} & _QUANTIZED_TYPES:
            raise UnrunnableError(f"an output went from {old.dtype} to {new.dtype}")


def _training_norms(graph: RunnableGraph) -> int:
    """How many batch norms use the batch's own statistics; decomposing one keeps it a norm."""
    count = 0
    for op in graph.by_path.values():
        if isinstance(op.target, OpOverload) and "batch_norm" in op.target._schema.name:
            names = [argument.name for argument in op.target._schema.arguments]
            arguments = dict(zip(names, op.args, strict=False)) | op.kwargs
            if arguments.get("training") is True:
                count += 1
    return count
