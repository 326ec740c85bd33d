"""Decides what a step did to a graph's results."""

from collections.abc import Collection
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
from graphscope.model.traits import CHANGES_VALUES, SWITCHES_TRAINING
from graphscope.verify.rounding.closeness import differences, tolerances
from graphscope.verify.rounding.unrounded import adds_rounding
from graphscope.verify.values.compared import Compared, paired
from graphscope.verify.values.headline import headline
from graphscope.verify.values.layouts import turned_output, unturned_input
from graphscope.verify.values.origin import origin_of_difference
from graphscope.verify.values.state import State

_QUANTIZED_TYPES = {torch.int8, torch.uint8, torch.int16}


def judge(
    step: int,
    old: State,
    new: State,
    lineage: Lineage,
    explained: bool,
    traits: Collection[str] = (),
) -> Check:
    """`explained`: an inner step answers for any difference, so its origin need not be sought.

    `traits` are those of the step and of the steps around it.
    """
    try:
        return _judge(step, old, new, lineage, explained, traits)
    except UnrunnableError as error:
        return Check(step, "values", "not checked", error.reason, said=error.said)


def _judge(
    step: int, old: State, new: State, lineage: Lineage, explained: bool, traits: Collection[str]
) -> Check:
    # The graph before runs first, since its speed sets the deadline of the graph after.
    with suppress(UnrunnableError):
        old.result()
    try:
        after = new.result()
    except StoppedError as error:
        return _stopped(step, old, new, error, explained)
    before = old.result()
    _require_comparable(before, after)
    found = differences(before, after, tolerances(before))
    if not found:
        raise UnrunnableError("the graph has no results to compare")
    worst = headline(before, after, found, new.method.gradients)
    differs = Check(step, "values", "differs", str(worst), error=worst.error, sqnr=worst.sqnr)
    same = replace(differs, outcome="same", detail=worst.as_rounding)
    excused = replace(differs, outcome="not checked", difference=str(worst))
    turned = turned_output(step, before, after, old.snapshot, new.snapshot)
    if turned := turned or unturned_input(step, old.snapshot, new.snapshot):
        return replace(turned, secondary=explained)
    if worst.close:
        return same
    if reason := _declared_change(traits, before.graph, after.graph):
        return replace(excused, detail=reason, nodes=(after.graph.output.name,))
    # A step around one that quantizes may have a fault of its own.
    if explained and not adds_rounding(before.graph, after.graph):
        return replace(differs, secondary=True)

    pairs = paired(old.snapshot, new.snapshot, lineage)
    compared = Compared(before, after, old.snapshot, new.snapshot, pairs)
    origin = run_again(lambda: origin_of_difference(compared), before, after)
    if origin is None:
        return same
    if origin.quantizes and worst.sqnr is not None:
        return replace(differs, outcome="quantized", nodes=origin.nodes, secondary=explained)
    if origin.excuse:
        return replace(excused, detail=origin.excuse, nodes=origin.nodes, secondary=explained)
    return replace(differs, nodes=origin.nodes, node_detail=origin.node_detail)


def _declared_change(
    traits: Collection[str], before: RunnableGraph, after: RunnableGraph
) -> str | None:
    if CHANGES_VALUES in traits:
        return "it is meant to change them"
    if SWITCHES_TRAINING in traits and _training_norms(before) != _training_norms(after):
        return "a batch norm is switched between training and evaluation"
    return None


def _stopped(step: int, old: State, new: State, error: StoppedError, explained: bool) -> Check:
    """The graph after crashed or did not end. That is the step's fault if the graph before ran."""
    old.result()
    assert isinstance(new.graph, RunnableGraph)
    op = new.graph.by_path.get(error.node)
    # The device runs neither graphscope's emulation nor a backend's stand-in.
    if op is None or isinstance(op.target, Emulated) or operators.lacks_reference_kernel(op.target):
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
            arguments = operators.named_arguments(op.target, op.args, op.kwargs)
            if arguments.get("training") is True:
                count += 1
    return count
