"""Finds the ops of a program that a fault needs, by running only the pass that has the fault."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from torch import fx
from torch.export import ExportedProgram

from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.shrink.fault import Fault, origins
from graphscope.experiments.shrink.ops import Ops
from graphscope.experiments.shrink.pass_cut import MOST_RERUNS, PassSearch


@dataclass(frozen=True, slots=True)
class Needed:
    ops: list[fx.Node]
    with_quantization: list[fx.Node]
    """With their dequantizes and quantizes, without which a partitioner may not take them."""
    are_all_needed: bool
    """Whether the pass needs an op from each. An earlier step may have made one out of several."""


def needed_by_pass(
    kept: KeptStep, fault: Fault, program: ExportedProgram, ops: list[fx.Node]
) -> Needed | None:
    """`program` is the cut of `ops` that showed `fault`. None if the pass alone tells nothing."""
    assert fault.finding is not None
    try:
        search = PassSearch(kept.call, MOST_RERUNS, {fault.finding.rule})
    except Exception:  # noqa: BLE001 - not every pass can be run alone, and the lowering still can
        return None
    if search.wanted is None or search.cut_ops() != "smallest found":
        return None
    index = fault.finding.step
    sources = [origins(fault.analysis, index, op.name, "before") for op in search.ops]
    exported = Ops(program.graph)
    twins = _twins(exported.all, ops)
    needed = [twins[op] for op in exported.around(set().union(*sources), 0) if op in twins]
    if not needed:
        return None
    computing = [op for op in needed if not _is_named(op, "quantize_", "dequantize_")]
    quantized = {*needed, *(other for op in computing for other in _quantization_of(op))}
    are_all_needed = len(computing) <= len(search.ops)
    return Needed(needed, [op for op in ops if op in quantized], are_all_needed)


def _quantization_of(op: fx.Node) -> list[fx.Node]:
    dequantizes = [node for node in op.all_input_nodes if _is_named(node, "dequantize_")]
    return [*dequantizes, *(node for node in op.users if _is_named(node, "quantize_"))]


def _is_named(node: fx.Node, *starts: str) -> bool:
    """Whether the name of its operator has one of these starts."""
    return getattr(node.target, "__name__", "").startswith(starts)


def _twins(exported: list[fx.Node], ops: list[fx.Node]) -> dict[fx.Node, fx.Node]:
    """Export names a cut's ops anew, and may add or drop a few, but it keeps their order."""
    targets = [op.target for op in exported], [op.target for op in ops]
    twins: dict[fx.Node, fx.Node] = {}
    for new, old, count in SequenceMatcher(None, *targets, autojunk=False).get_matching_blocks():
        twins.update(zip(exported[new : new + count], ops[old : old + count], strict=True))
    return twins
