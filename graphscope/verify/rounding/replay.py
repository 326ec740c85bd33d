"""Runs the graph after a step beside the one before it, to tell rounding from a real difference.

Wherever a node comes within rounding of its counterpart, the run goes on with the counterpart's
exact value. Rounding then cannot grow, nor flip a quantized value further on, and whatever
difference is left at the outputs was made by some node.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload

from graphscope.execute import operators
from graphscope.execute.randomness import Draws
from graphscope.execute.run import RunResult, node_values, run
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.rounding.closeness import close, largest, measure

Counterparts: TypeAlias = Mapping[str, Sequence[str]]
"""For each path after a step, those before whose value it may have, the likeliest first."""

_FLIPPED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Replay:
    result: RunResult
    agrees: Mapping[str, bool]
    """By path, in the order of running; a node with no counterpart is left out."""
    order: Sequence[str]
    """Every path, in the order in which its value came to be."""
    random: frozenset[str]
    """The nodes that drew random numbers, or whose counterpart did."""
    cancels: bool = False
    """Some node that differs is off by no more than the rounding of a larger value."""


def replay(
    before: RunResult, after: RunnableGraph, counterparts: Counterparts, relative: float
) -> Replay:
    expected = node_values(before)
    draws = Draws()
    errors: list[float] = []
    agrees: dict[str, bool] = {}
    visits: Counter[str] = Counter()

    def counterpart_values(path: str, visit: int) -> list[Any]:
        runs = (expected.values.get(old_path, []) for old_path in counterparts.get(path, ()))
        return [values[visit] for values in runs if visit < len(values)]

    def follow(path: str, op: Op, value: Any) -> Any:
        candidates = counterpart_values(path, visits[path])
        visits[path] += 1
        draws.note(path, op)
        if not candidates or op.kind == "subgraph":
            return value
        for old in candidates:
            if close(old, value, relative) or one_step_off(op, old, value):
                agrees.setdefault(path, True)
                return old if op.reads else value
        if agrees.get(path, True):
            # In a loop, a node takes its place in the order when it first goes wrong.
            visits[path] = visits.pop(path)
        agrees[path] = False
        if all(map(torch.is_tensor, (value, *candidates))):
            measured = (measure(path, old, value, relative).error for old in candidates)
            errors.extend(error for error in measured if error is not None and error > 0)
        return value

    result = run(after, before.inputs, follow)
    random = {path for path, olds in counterparts.items() if not expected.random.isdisjoint(olds)}
    least_error = min(errors, default=math.inf)
    cancels = any(least_error <= relative * largest(value) for value in expected.values.values())
    return Replay(result, agrees, list(visits), frozenset(draws.paths | random), cancels)


def suspects(graph: RunnableGraph, replayed: Replay) -> list[str]:
    """The nodes, in order, through which a difference reaches the results without being undone."""
    sources = _sources(graph)
    pending = list(_ends(graph))
    reached = set()
    while pending:
        path = pending.pop()
        if path not in reached and not replayed.agrees.get(path):
            reached.add(path)
            pending += sources.get(path, ())
    return [path for path in replayed.order if path in reached]


def _ends(graph: RunnableGraph) -> Iterator[str]:
    """The paths of the ops whose values are compared."""
    yield graph.output.name
    for placed in graph.walk():
        if _writes(placed.op):
            yield placed.path
        if operators.is_cond(placed.op.target):
            # The branch that was not taken has no path to the outputs.
            for read in placed.op.reads:
                branch = placed.graph.ops[read]
                if branch.kind == "subgraph":
                    yield _output_path(placed.prefix, branch)


def _sources(graph: RunnableGraph) -> dict[str, list[str]]:
    """For each path, those that its value is made from."""
    sources = {}
    for placed in graph.walk():
        sources[placed.path] = placed.operand_paths
        if isinstance(placed.op.target, RunnableGraph):
            sources[placed.path].append(_output_path(placed.prefix, placed.op))
    return sources


def _output_path(prefix: str, subgraph: Op) -> str:
    return f"{prefix}{subgraph.attribute}/{subgraph.target.output.name}"


def _writes(op: Op) -> bool:
    if op.kind == "method":
        return str(op.target).endswith("_")
    return isinstance(op.target, OpOverload) and op.target._schema.is_mutable


def one_step_off(op: Op, old: Any, new: Any) -> bool:
    """Whether quantized values differ only as they do when a tie is rounded the other way."""
    is_fixed_point = operators.is_fixed_point(op.target)
    if not is_fixed_point and not operators.gives_quantized(op.target):
        return False
    if not isinstance(old, torch.Tensor) or not isinstance(new, torch.Tensor):
        return False
    if old.shape != new.shape or old.dtype != new.dtype or old.is_floating_point():
        return False
    steps = (old.long() - new.long()).abs()
    most_flipped = old.numel() if is_fixed_point else max(1, _FLIPPED_SHARE * old.numel())
    return int(steps.max()) <= 1 and int(steps.sum()) <= most_flipped
