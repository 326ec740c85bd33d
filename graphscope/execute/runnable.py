"""A graph frozen for running: its ops and weights as they were, whatever is edited later."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import torch

from graphscope.execute.copies import UnrunnableError, WeightCopy
from graphscope.execute.weights import Weights


@dataclass(frozen=True, slots=True)
class Slot:
    """The value of the op at this position."""

    index: int


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    name: str
    kind: Literal[
        "input", "weight", "subgraph", "function", "method", "module", "call_subgraph", "output"
    ]
    target: Any = None
    """A callable, a method's name, a module, a subgraph, a WeightCopy or an input's default."""
    args: Any = ()
    kwargs: Any = None
    reads: tuple[int, ...] = ()
    attribute: str = ""
    """The name in the model of a weight, module or subgraph."""
    expects: tuple[torch.dtype, tuple[int | None, ...]] | None = None
    """For an input, its stated dtype and shape, with None for a symbolic size."""
    clamp: tuple[float, float] | None = None
    """An activation that a backend has fused into this op."""
    unpacks: bool = False
    """A delegate that was called as a module gives its only result bare."""
    weights: tuple[WeightCopy, ...] = ()
    """Every weight that it holds: as its target, in its module or among its arguments."""
    key: Any = None
    """Equal for ops that compute the same from the same slots."""


@dataclass(frozen=True, eq=False)
class RunnableGraph:
    ops: tuple[Op, ...]
    weights: Weights
    """What was known of the signature, with copies for tensors."""
    backend: str | None = None
    """Set on a delegate."""

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """Equal for graphs that differ in nothing but names."""
        return (self.weights.writes, *(op.key for op in self.ops))

    @cached_property
    def inputs(self) -> tuple[Op, ...]:
        return tuple(op for op in self.ops if op.kind == "input")

    @cached_property
    def last_reads(self) -> dict[int, int]:
        return {read: index for index, op in enumerate(self.ops) for read in op.reads}

    @cached_property
    def borrowed(self) -> dict[WeightCopy, str]:
        """The weights that are still the user's memory, each with the path of an op that has it."""
        return {
            weight: prefix + op.name
            for prefix, _, op in self.walk()
            for weight in op.weights
            if weight.sums is not None
        }

    def overwritten(self) -> list[str]:
        """The paths of the ops whose weights are no longer what they were."""
        return [path for weight, path in self.borrowed.items() if weight.overwritten()]

    def walk(self, prefix: str = "") -> "Iterator[tuple[str, RunnableGraph, Op]]":
        """Yields every op, subgraphs included, with the prefix of its path and its graph."""
        for op in self.ops:
            yield prefix, self, op
            if isinstance(op.target, RunnableGraph):
                yield from op.target.walk(f"{prefix}{op.attribute}/")


def grafted(graph: RunnableGraph, branch: Sequence[str], new: RunnableGraph) -> RunnableGraph:
    """`graph` with `new` in place of the subgraph that the names in `branch` lead to."""
    if not branch:
        return new
    ops = list(graph.ops)
    for index, op in enumerate(ops):
        if op.kind == "subgraph" and op.attribute == branch[0]:
            inner = grafted(op.target, branch[1:], new)
            ops[index] = replace(op, target=inner, key=inner.key)
            return replace(graph, ops=tuple(ops))
    raise UnrunnableError(f"the graph around the branch {branch[0]} is unknown")


def reweighted(
    graph: RunnableGraph, source: RunnableGraph, names: Container[str] | None
) -> RunnableGraph:
    """`graph` with the tensors and modules of `source` that have these names, or with all."""
    newer = {op.attribute: op for op in source.ops if op.kind in ("weight", "module")}
    ops = []
    for op in graph.ops:
        twin = newer.get(op.attribute)
        if twin and twin.kind == op.kind and (names is None or op.attribute in names):
            key = twin.key if op.kind == "weight" else (op.kind, twin.key[1], *op.key[2:])
            op = replace(op, target=twin.target, weights=twin.weights, key=key)
        ops.append(op)
    return replace(graph, ops=tuple(ops))
