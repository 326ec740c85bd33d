"""Decides what a step did to a graph's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._ops import OpOverload

from graphscope.analysis.diff.diff import diff
from graphscope.model import Check, Graph, Lineage, Node
from graphscope.verify.run import meta, operators
from graphscope.verify.run.closeness import Difference, differences, tolerance
from graphscope.verify.run.copies import UnrunnableError
from graphscope.verify.run.inputs import Inputs
from graphscope.verify.run.noise import is_quantized, rounding_floor
from graphscope.verify.run.replay import Replay, replay, suspects
from graphscope.verify.run.run import Result
from graphscope.verify.run.runnable import Op, Program
from graphscope.verify.values.counterparts import counterparts

# However ill-conditioned a graph is, an error this large is not put down to floating point.
_LEAST_ROUNDING_DB = 40.0


@dataclass(frozen=True, eq=False)
class Side:
    """A graph before or after a step, and what it gave."""

    snapshot: Graph
    program: Program
    result: Result


@dataclass(frozen=True, slots=True)
class Verdict:
    check: Check
    meaningful: frozenset[str] = frozenset()
    """Meta keys that were found to carry meaning."""
    unfaithful: frozenset[str] = frozenset()
    """Namespaces whose PyTorch kernels were found not to give what the backend's should."""


def judge(
    step: int, before: Side, after: Side, inputs: Inputs, lineage: Lineage | None, explained: bool
) -> Verdict:
    """`explained`: an inner step answers for any difference, so its origin need not be sought."""
    _require_comparable(before.result, after.result)
    relative = tolerance(before.result.epsilon)
    found = differences(before.result, after.result, relative)
    if not found:
        raise UnrunnableError("the graph has no results to compare")
    worst = found[0]
    check = Check(step, "values", "differs", str(worst), (), worst.error, worst.sqnr)
    if worst.close:
        detail = f"{worst}, as rounding explains" if worst.error else "the results are identical"
        return Verdict(replace(check, outcome="same", detail=detail))
    if _training_norms(before.program) != _training_norms(after.program):
        detail = f"a batch norm is switched between training and evaluation ({worst})"
        nodes = (_output(after.program),)
        return Verdict(replace(check, outcome="not checked", detail=detail, nodes=nodes))
    if explained:
        return Verdict(replace(check, secondary=True))
    pairs = counterparts(diff(before.snapshot, after.snapshot, lineage))
    seen = replay(before.program, after.program, inputs, pairs, relative)
    left = differences(before.result, seen.result, relative)
    if left[0].close or _is_float_noise(before, inputs, left):
        return Verdict(replace(check, outcome="same", detail=f"{worst}, as rounding explains"))
    return _blame(check, worst, before, after, pairs, seen)


def _require_comparable(before: Result, after: Result) -> None:
    if len(before.outputs) != len(after.outputs):
        counts = f"{len(before.outputs)} to {len(after.outputs)}"
        raise UnrunnableError(f"the number of outputs went from {counts}")
    for old, new in zip(before.outputs, after.outputs, strict=True):
        both = isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)
        quantized = both and {old.dtype, new.dtype} & {torch.int8, torch.uint8, torch.int16}
        if quantized and old.is_floating_point() != new.is_floating_point():
            raise UnrunnableError(f"an output went from {old.dtype} to {new.dtype}")


def _is_float_noise(before: Side, inputs: Inputs, left: Sequence[Difference]) -> bool:
    """Whether the graph is so ill-conditioned that its own rounding is of this size."""
    beyond = [each for each in left if not each.close]
    if any(each.sqnr is None or each.sqnr < _LEAST_ROUNDING_DB for each in beyond):
        return False
    if is_quantized(before.program):
        return False
    floors = rounding_floor(before.program, inputs, before.result)
    return all(each.what in floors and (each.sqnr or 0) >= floors[each.what] for each in beyond)


def _blame(
    check: Check,
    worst: Difference,
    before: Side,
    after: Side,
    pairs: Mapping[str, Sequence[str]],
    seen: Replay,
) -> Verdict:
    old, new = _ops(before.program), _ops(after.program)
    trail = suspects(after.program, seen)
    first = next((path for path in trail if path in seen.agrees), None) or _output(after.program)
    # A changed weight is drawn inside the op that reads it, and shows its effect there.
    reader = next((p for p in trail if p in seen.agrees and new[p].reads), first)
    nodes = tuple(dict.fromkeys((first, reader) if new[first].kind == "weight" else (first,)))
    check = replace(check, nodes=nodes)
    upto = trail[: trail.index(reader) + 1] if reader in trail else [reader]

    def unchecked(reason: str) -> Check:
        return replace(check, outcome="not checked", detail=f"{reason} ({worst})")

    if worst.sqnr is not None and _quantized(old, new, upto, pairs):
        return Verdict(replace(check, outcome="quantized"))
    # One pass may describe ops in meta, and a later one remove them.
    earlier = None if _calls(new) < _calls(old) else before.snapshot
    if keys := _meta_written(earlier, after.snapshot, upto, pairs):
        reason = f"meaning may have moved into meta[{min(keys)!r}], which PyTorch does not read"
        return Verdict(unchecked(reason), frozenset(keys))
    targets = {op.target for op in old.values() if isinstance(op.target, OpOverload)}
    for path in upto:
        op = new[path].target
        if isinstance(op, OpOverload) and op not in targets and operators.is_stand_in(op):
            reason = f"{path} calls {op}, whose PyTorch kernel only stands in for the backend's"
            return Verdict(unchecked(reason), unfaithful=frozenset({op.namespace}))
    if drawn := [path for path in upto if path in seen.random]:
        return Verdict(unchecked(f"the random numbers at {drawn[0]} are drawn in another way"))
    return Verdict(check)


def _ops(program: Program) -> dict[str, Op]:
    return {prefix + op.name: op for prefix, _, op in program.walk()}


def _output(program: Program) -> str:
    return program.ops[-1].name


def _quantized(
    old: Mapping[str, Op],
    new: Mapping[str, Op],
    upto: Sequence[str],
    pairs: Mapping[str, Sequence[str]],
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
    before: Graph | None, after: Graph, upto: Sequence[str], pairs: Mapping[str, Sequence[str]]
) -> set[str]:
    """The unknown keys where the difference begins, or on its inputs, that `before` lacked."""
    keys: set[str] = set()
    for path in upto:
        if found := after.locate(path):
            prefix = path.removesuffix(found[1].name)
            for near in (path, *(prefix + name for name in found[1].inputs)):
                node = after.locate(near)
                earlier = _kin(before, pairs.get(near, ())) if before else []
                keys |= meta.newly_written(node[1], earlier) if node else set()
    return keys


def _kin(before: Graph, paths: Sequence[str]) -> list[Node]:
    """A node with no counterpart may have taken its meta from any other."""
    found = [hit[1] for path in paths if (hit := before.locate(path))]
    return found or [node for _, node in before.walk()]


def _calls(ops: Mapping[str, Op]) -> int:
    return sum(op.kind in ("function", "method", "module") for op in ops.values())


def _training_norms(program: Program) -> int:
    """How many batch norms use the batch's own statistics; decomposing one keeps it a norm."""
    count = 0
    for _, _, op in program.walk():
        if isinstance(op.target, OpOverload) and "batch_norm" in op.target._schema.name:
            names = (argument.name for argument in op.target._schema.arguments)
            given: dict[str, Any] = dict(zip(names, op.args, strict=False)) | op.kwargs
            count += given.get("training") is True
    return count
