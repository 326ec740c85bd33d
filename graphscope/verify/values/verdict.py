"""Decides what a step did to a graph's results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload

from graphscope.analysis.diff.diff import Diff, diff
from graphscope.analysis.diff.replacement import same_operands
from graphscope.execute import meta, operators
from graphscope.execute.copies import UnrunnableError
from graphscope.execute.run import Result
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Check, Graph, Lineage, Node
from graphscope.verify.rounding.closeness import Difference, differences, tolerance
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized
from graphscope.verify.rounding.replay import Replay, node_values, replay, suspects
from graphscope.verify.values.methods import State

Pairs: TypeAlias = Mapping[str, Sequence[str]]

# An error this large is put down to floating point only where terms cancel: a floor or a
# comparison makes rounding as loud as any fault.
_LEAST_ROUNDING_DB = 40.0


def judge(step: int, old: State, new: State, lineage: Lineage, explained: bool) -> Check:
    """`explained`: an inner step answers for any difference, so its origin need not be sought."""
    after, before = new.result(), old.result()
    _require_comparable(before, after)
    relative = tolerance(before.epsilon)
    if not (found := differences(before, after, relative)):
        raise UnrunnableError("the graph has no results to compare")
    worst = found[0]
    check = Check(step, "values", "differs", str(worst), (), worst.error, worst.sqnr)
    same = replace(check, outcome="same", detail=worst.as_rounding)
    if worst.close:
        return same
    output = after.graph.ops[-1].name
    if _training_norms(before.graph) != _training_norms(after.graph):
        detail = f"a batch norm is switched between training and evaluation ({worst})"
        return replace(check, outcome="not checked", detail=detail, nodes=(output,))
    if explained:
        return replace(check, secondary=True)
    pairs = _counterparts(diff(old.snapshot, new.snapshot, lineage))
    if overwritten := before.graph.overwritten():
        seen = _without_replay(after, overwritten, pairs)
    else:
        seen = replay(before, after.graph, pairs, relative)
    left = differences(before, seen.result, relative)
    if left[0].close or _is_float_noise(after if overwritten else before, left, seen.cancels):
        return same
    ops, trail = _ops(after.graph), suspects(after.graph, seen)
    first = next((path for path in trail if path in seen.agrees), output)
    # A changed weight is drawn inside the op that reads it, and shows its effect there.
    reader = next((path for path in trail if path in seen.agrees and ops[path].reads), first)
    nodes = tuple(dict.fromkeys((first, reader) if ops[first].kind == "weight" else (first,)))
    upto = trail[: trail.index(reader) + 1] if reader in trail else [reader]
    # Without a replay, any node may be where the difference begins.
    upto = trail if overwritten else upto
    if worst.sqnr is not None and _quantized(_ops(before.graph), ops, upto, pairs):
        return replace(check, outcome="quantized", nodes=nodes)
    reason = _excuse(old, new, upto, pairs, seen)
    if overwritten and is_quantized(after.graph):
        reason = reason or f"it overwrote {overwritten[0]}, of which no copy was kept"
    if reason:
        check = replace(check, outcome="not checked", detail=f"{reason} ({worst})")
    return replace(check, nodes=nodes)


def _counterparts(difference: Diff) -> Pairs:
    """For each path after, those before whose value it may be meant to have, the likeliest first.

    A match is not enough: a convolution that absorbed its batch norm has the batch norm's value.
    """
    found: dict[str, list[str]] = {}
    for old_prefix, new_prefix, level in difference.levels():
        # Of a chain that was fused into one node, the last link has that node's value.
        pairs = [*level.matches.items(), *level.replaced_by.items()]
        for old, new in level.matches.items():
            pairs += same_operands(level.before.by_name[old], level.after.by_name[new])
        for old, new in dict.fromkeys(pairs):
            found.setdefault(new_prefix + new, []).append(old_prefix + old)
    return found


def _excuse(old: State, new: State, upto: Sequence[str], pairs: Pairs, seen: Replay) -> str | None:
    """Why a difference that begins in `upto` may be no fault. Some reasons hold from now on."""
    was, now = _ops(old.result().graph), _ops(new.result().graph)
    # One pass may describe ops in meta, and a later one remove them.
    earlier = None if _calls(now) < _calls(was) else old.snapshot
    if keys := _meta_written(earlier, new.snapshot, upto, pairs):
        new.method.meaningful |= keys
        return f"meaning may have moved into meta[{min(keys)!r}], which PyTorch does not read"
    targets = {op.target for op in was.values() if isinstance(op.target, OpOverload)}
    for path in upto:
        op = now[path].target
        if isinstance(op, OpOverload) and op not in targets and operators.is_stand_in(op):
            return f"{path} calls {op}, whose PyTorch kernel only stands in for the backend's"
    drawn = next((path for path in upto if path in seen.random), None)
    return drawn and f"the random numbers at {drawn} are drawn in another way"


def _without_replay(after: Result, overwritten: Sequence[str], pairs: Pairs) -> Replay:
    """The graph before cannot run again, so the difference is sought from its lost weights on."""
    ops, lost = _ops(after.graph), set(overwritten)
    edited = {path for path in ops if not lost.isdisjoint(pairs.get(path, ()))}
    for prefix, owner, op in after.graph.walk():
        if any(prefix + owner.ops[read].name in edited for read in op.reads):
            edited.add(prefix + op.name)
    drew = frozenset(node_values(after, ())[1])
    return Replay(after, dict.fromkeys(edited, False), list(ops), drew)


def _require_comparable(before: Result, after: Result) -> None:
    if len(before.outputs) != len(after.outputs):
        counts = f"{len(before.outputs)} to {len(after.outputs)}"
        raise UnrunnableError(f"the number of outputs went from {counts}")
    for old, new in zip(before.outputs, after.outputs, strict=True):
        both = isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)
        quantized = both and {old.dtype, new.dtype} & {torch.int8, torch.uint8, torch.int16}
        if quantized and old.is_floating_point() != new.is_floating_point():
            raise UnrunnableError(f"an output went from {old.dtype} to {new.dtype}")


def _is_float_noise(ran: Result, left: Sequence[Difference], cancels: bool) -> bool:
    """Whether the graph is so ill-conditioned that its own rounding is of this size."""
    small = all(each.close or (each.sqnr or 0) >= _LEAST_ROUNDING_DB for each in left)
    if is_quantized(ran.graph) or not (small or cancels):
        return False
    return beyond_rounding(ran, left, cancels=cancels) is None


def _ops(graph: RunnableGraph) -> dict[str, Op]:
    return {prefix + op.name: op for prefix, _, op in graph.walk()}


def _quantized(
    old: Mapping[str, Op], new: Mapping[str, Op], upto: Sequence[str], pairs: Pairs
) -> bool:
    """Whether the difference begins where a tensor that was not quantized now is."""

    def rounds(op: Op | None) -> bool:
        return bool(op and op.reads and operators.quantizes(op.target))

    def simulated(ops: Mapping[str, Op]) -> int:
        return sum(
            rounds(op) and "fake" in operators.name_of(op.target).lower() for op in ops.values()
        )

    if not any(map(rounds, new.values())):
        return False
    if not any(map(rounds, old.values())) or simulated(old) != simulated(new):
        return True
    more = sum(map(rounds, new.values())) > sum(map(rounds, old.values()))
    return more and any(
        rounds(new[path]) and not any(rounds(old.get(p)) for p in pairs[path])
        for path in upto
        if path in pairs
    )


def _meta_written(
    before: Graph | None, after: Graph, upto: Sequence[str], pairs: Pairs
) -> set[str]:
    """The unknown keys where the difference begins, or on its inputs, that `before` lacked."""
    keys: set[str] = set()
    for path in upto:
        if found := after.locate(path):
            prefix = path.removesuffix(found[1].name)
            for near in (path, *(prefix + name for name in found[1].inputs)):
                node = after.locate(near)
                earlier = _earlier(before, pairs.get(near, ())) if before else []
                keys |= meta.newly_written(node[1], earlier) if node else set()
    return keys


def _earlier(before: Graph, paths: Sequence[str]) -> list[Node]:
    """A node with no counterpart may have taken its meta from any other."""
    found = [hit[1] for path in paths if (hit := before.locate(path))]
    return found or [node for _, node in before.walk()]


def _calls(ops: Mapping[str, Op]) -> int:
    return sum(op.kind in ("function", "method", "module") for op in ops.values())


def _training_norms(graph: RunnableGraph) -> int:
    """How many batch norms use the batch's own statistics; decomposing one keeps it a norm."""
    count = 0
    for _, _, op in graph.walk():
        if isinstance(op.target, OpOverload) and "batch_norm" in op.target._schema.name:
            names = (argument.name for argument in op.target._schema.arguments)
            given: dict[str, Any] = dict(zip(names, op.args, strict=False)) | op.kwargs
            count += given.get("training") is True
    return count
