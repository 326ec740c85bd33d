"""Runs the graph after a step beside the one before it, to tell rounding from a real difference.

Wherever a node comes within rounding of its counterpart, the run goes on with the counterpart's
exact value. Rounding then cannot grow, nor flip a quantized value further on, and whatever
difference is left at the outputs was made by some node.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload

from graphscope.execute import operators
from graphscope.execute.copies import identical
from graphscope.execute.inputs import copied
from graphscope.execute.run import Result, run, writes_in_place
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.rounding.closeness import close, largest, measure

_FLIPPED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Replay:
    result: Result
    agrees: Mapping[str, bool]
    """By path, in the order of running; a node with no counterpart is left out."""
    order: Sequence[str]
    """Every path, in the order in which its value came to be."""
    random: frozenset[str]
    """The nodes that drew random numbers, or whose counterpart did."""
    cancels: bool = False
    """Some node that differs is off by no more than the rounding of a larger value."""


def node_values(
    ran: Result, wanted: Container[str] | None = None
) -> tuple[dict[str, list[Any]], set[str]]:
    """Each node's values, one for each time that it ran, and the nodes that drew random numbers."""
    values: dict[str, list[Any]] = defaultdict(list)
    in_place, draws = writes_in_place(ran.graph), _Draws()

    def keep(path: str, op: Op, value: Any) -> Any:
        if wanted is None or path in wanted:
            safe = not in_place or (op.kind == "weight" and value is op.target.value)
            values[path].append(value if safe else copied(value))
        draws.note(path, op)
        return value

    run(ran.graph, ran.inputs, keep)
    return values, draws.paths


def replay(
    before: Result, after: RunnableGraph, counterparts: Mapping[str, Sequence[str]], relative: float
) -> Replay:
    expected, drew = node_values(before)
    draws = _Draws()
    errors: list[float] = []
    agrees: dict[str, bool] = {}
    visits: Counter[str] = Counter()

    def follow(path: str, op: Op, value: Any) -> Any:
        visit = visits[path]
        visits[path] += 1
        draws.note(path, op)
        olds = [expected[p][visit] for p in counterparts.get(path, ()) if visit < len(expected[p])]
        if not olds or op.kind == "subgraph":
            return value
        for old in olds:
            if close(old, value, relative) or one_step_off(op, old, value):
                agrees.setdefault(path, True)
                return old if op.reads else value
        if agrees.get(path, True):
            # In a loop, a node takes its place in the order when it first goes wrong.
            visits[path] = visits.pop(path)
        agrees[path] = False
        if all(torch.is_tensor(each) for each in (value, *olds)):
            errors.extend(measure(path, old, value, relative).error or math.inf for old in olds)
        return value

    result = run(after, before.inputs, follow)
    inherited = {path for path, olds in counterparts.items() if drew.intersection(olds)}
    least = min(errors, default=math.inf)
    cancels = any(least <= relative * largest(value) for value in expected.values())
    return Replay(result, agrees, list(visits), frozenset(draws.paths | inherited), cancels)


def suspects(graph: RunnableGraph, seen: Replay) -> list[str]:
    """The nodes, in order, through which a difference reaches the results without being undone."""
    reads = dict(_dependencies(graph))
    ends = [
        prefix + op.name
        for prefix, _, op in graph.walk()
        if (op.kind == "output" and not prefix) or _has_effect(op)
    ]
    # The branch that was not taken has no path to the outputs.
    ends += [
        f"{prefix}{branch.attribute}/{branch.target.ops[-1].name}"
        for prefix, owner, op in graph.walk()
        if getattr(op.target, "_name", None) == "cond"
        for branch in (owner.ops[read] for read in op.reads)
        if branch.kind == "subgraph"
    ]
    pending, reached = ends, set()
    while pending:
        path = pending.pop()
        if path not in reached and not seen.agrees.get(path):
            reached.add(path)
            pending += reads.get(path, ())
    return [path for path in seen.order if path in reached]


def _dependencies(graph: RunnableGraph) -> Iterator[tuple[str, list[str]]]:
    for prefix, owner, op in graph.walk():
        sources = [prefix + owner.ops[read].name for read in op.reads]
        if isinstance(op.target, RunnableGraph):
            sources.append(f"{prefix}{op.attribute}/{op.target.ops[-1].name}")
        yield prefix + op.name, sources


def _has_effect(op: Op) -> bool:
    if op.kind == "method":
        return str(op.target).endswith("_")
    return isinstance(op.target, OpOverload) and op.target._schema.is_mutable


def one_step_off(op: Op, old: Any, new: Any) -> bool:
    """Whether quantized values differ only as they do when a tie is rounded the other way."""
    fixed_point = operators.is_fixed_point(op.target)
    if not (fixed_point or operators.gives_quantized(op.target)):
        return False
    if not (isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)):
        return False
    if old.shape != new.shape or old.dtype != new.dtype or old.is_floating_point():
        return False
    steps = (old.long() - new.long()).abs()
    allowed = old.numel() if fixed_point else max(1, _FLIPPED_SHARE * old.numel())
    return int(steps.max()) <= 1 and int(steps.sum()) <= allowed


class _Draws:
    """Sees which ops draw random numbers; the tag on dropout and attention only says they may."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._state: torch.Tensor | None = None

    def note(self, path: str, op: Op) -> None:
        state = torch.get_rng_state()
        moved = self._state is not None and not identical(state, self._state)
        # Entering and leaving a branch switches generators.
        control = isinstance(op.target, torch._ops.HigherOrderOperator)
        if moved and op.kind in ("function", "method", "module") and not control:
            self.paths.add(path)
        self._state = state
