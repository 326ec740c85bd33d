"""Runs the graph after a step beside the one before it, to tell rounding from a real difference.

Wherever a node comes within rounding of its counterpart, the run goes on with the counterpart's
exact value. Rounding then cannot grow, nor flip a quantized value further on, and whatever
difference is left at the outputs was made by some node.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.randomness import Draws
from graphscope.execute.run import NodeValues, RunResult, node_values, run
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.rounding.closeness import (
    ValueDifference,
    close,
    furthest,
    gravity,
    largest,
    node_tolerances,
    tolerance,
)
from graphscope.verify.rounding.unrounded import StoredError

Counterparts: TypeAlias = Mapping[str, Sequence[str]]
"""For each path after a step, those before whose value it may have, the likeliest first."""

_FLIPPED_SHARE = 0.01
_MOST_BIAS = 0.75
"""In steps. Rounding down where another op rounds to the nearest moves the mean by half a step."""
_FEWEST_FOR_BIAS = 16


@dataclass(frozen=True, eq=False)
class Replay:
    result: RunResult
    agrees: Mapping[str, bool]
    """By path, in the order of running; a node with no counterpart is left out."""
    order: Sequence[str]
    """Every path, in the order in which its value came to be."""
    differences: Mapping[str, ValueDifference] = field(default_factory=dict)
    """For each node that does not agree, how far it is from its nearest counterpart."""
    redrawn: frozenset[str] = frozenset()
    """The nodes that drew random numbers, or whose counterpart did, if the draws are not alike."""
    cancels: bool = False
    """Some node that differs is off by no more than the rounding of a larger value."""


def replay(
    before: RunResult,
    after: RunnableGraph,
    counterparts: Counterparts,
    allowed: Mapping[str, StoredError],
    restored: Mapping[str, str] | None = None,
) -> Replay:
    """`allowed` has, by path, the error that a newly quantized weight may have.

    A node in `restored` goes on with the value of that counterpart, however far off it is.
    """
    follower = _Follower(node_values(before), counterparts, allowed, restored or {}, before)
    result = run(after, before.inputs, follower.follow)
    expected = follower.expected
    redrawn: set[str] = set()
    if follower.drawn != _draws_of(before.graph, expected):
        redrawn = follower.draws.paths
        redrawn |= {new for new, old in counterparts.items() if not expected.random.isdisjoint(old)}
    errors = (difference.error for difference in follower.differences.values())
    least_error = min((error for error in errors if error is not None), default=math.inf)
    limits = (follower.relative * largest(value) for value in expected.values.values())
    cancels = any(least_error <= limit for limit in limits)
    order = list(follower.visits)
    return Replay(result, follower.agrees, order, follower.differences, frozenset(redrawn), cancels)


class _Follower:
    """Sees each value of the graph after a step, and chooses the one to go on with."""

    def __init__(
        self,
        expected: NodeValues,
        counterparts: Counterparts,
        allowed: Mapping[str, StoredError],
        restored: Mapping[str, str],
        before: RunResult,
    ) -> None:
        self.expected = expected
        self.relative = tolerance(before.epsilon)
        self._finer = node_tolerances(before)
        self.agrees: dict[str, bool] = {}
        self.differences: dict[str, ValueDifference] = {}
        self.visits: Counter[str] = Counter()
        self.draws = Draws()
        self.drawn: list[str] = []
        self._counterparts = counterparts
        self._allowed = allowed
        self._restored = restored

    def follow(self, path: str, op: Op, value: Any) -> Any:
        visit = self.visits[path]
        self.visits[path] += 1
        self.draws.note(path, op)
        if visit == 0 and path in self.draws.paths:
            self.drawn.append(_draw(op, value))
        for old in self._values([self._restored.get(path, "")], visit):
            if _alike(old, value):
                self.agrees.setdefault(path, True)
                return old
        candidates = self._values(self._counterparts.get(path, ()), visit)
        if not candidates or op.kind == "subgraph":
            return value
        for old in candidates:
            if self._is_rounded(path, op, old, value):
                self.agrees.setdefault(path, True)
                return old if op.reads else value
        if self.agrees.get(path, True):
            # In a loop, a node takes its place in the order when it first goes wrong.
            self.visits[path] = self.visits.pop(path)
            measured = [furthest(path, old, value, self._relative_at(path)) for old in candidates]
            self.differences[path] = max(measured, key=gravity)
        self.agrees[path] = False
        return value

    def _values(self, old_paths: Sequence[str], visit: int) -> list[Any]:
        runs = (self.expected.values.get(old_path, []) for old_path in old_paths)
        return [values[visit] for values in runs if visit < len(values)]

    def _relative_at(self, path: str) -> float:
        return max(self._finer.get(old, self.relative) for old in self._counterparts[path])

    def _is_rounded(self, path: str, op: Op, old: Any, new: Any) -> bool:
        relative = self._relative_at(path)
        if close(old, new, relative) or one_step_off(op, old, new):
            return True
        allowed = self._allowed.get(path)
        return allowed is not None and _alike(old, new) and allowed.covers(old, new, relative)


def _alike(old: Any, new: Any) -> bool:
    if not isinstance(old, torch.Tensor) or not isinstance(new, torch.Tensor):
        return False
    return old.shape == new.shape and old.dtype == new.dtype


def _draw(op: Op, value: Any) -> str:
    """What decides which random numbers an op gets, beside the draws before it."""
    tensors = [leaf for leaf in pytree.tree_leaves(value) if torch.is_tensor(leaf)]
    layouts = [(tensor.dtype, tensor.shape, tensor.is_contiguous()) for tensor in tensors]
    return f"{operators.name_of(op.target)} {layouts}"


def _draws_of(graph: RunnableGraph, ran: NodeValues) -> list[str]:
    random = (path for path in ran.values if path in ran.random)
    return [_draw(graph.by_path[path], ran.values[path][0]) for path in random]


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
        if writes(placed.op):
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


def writes(op: Op) -> bool:
    if op.kind == "method":
        return str(op.target).endswith("_")
    return isinstance(op.target, OpOverload) and op.target._schema.is_mutable


def one_step_off(op: Op, old: Any, new: Any) -> bool:
    """Whether quantized values differ only as they do when a tie is rounded the other way."""
    is_fixed_point = operators.is_fixed_point(op.target)
    if not is_fixed_point and not operators.gives_quantized(op.target):
        return False
    if not _alike(old, new) or old.is_floating_point():
        return False
    steps = new.long() - old.long()
    if int(steps.abs().max()) > 1:
        return False
    if not is_fixed_point:
        return int(steps.abs().sum()) <= max(1, _FLIPPED_SHARE * steps.numel())
    # A zero point that is off by one moves every element the same way.
    return steps.numel() < _FEWEST_FOR_BIAS or abs(float(steps.double().mean())) <= _MOST_BIAS
