"""A graph frozen for running: its ops and weights as they were, whatever is edited later."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import fx

from graphscope.execute.copies import WeightCopy
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.weights import LiftedWeights

OpKind: TypeAlias = Literal[
    "input", "weight", "subgraph", "function", "method", "module", "call_subgraph", "output"
]


@dataclass(frozen=True, slots=True)
class InputType:
    dtype: torch.dtype
    shape: tuple[int | None, ...]
    """None stands for a symbolic size."""


@dataclass(frozen=True, slots=True)
class Slot:
    """The value of the op at this position."""

    index: int


class CallKey(NamedTuple):
    """Equal for two calls that compute the same."""

    kind: OpKind
    target: Any
    """The function or the method's name; a subgraph's key; a module's settings and weights."""
    arguments: str
    """Their repr, which tells 1 from 1.0 and True although those compare equal."""
    clamp: tuple[float, float] | None
    tensors: tuple[WeightCopy, ...]
    """Those among the arguments."""


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    name: str
    kind: OpKind
    target: Any = None
    """A callable, a method's name, a module, a subgraph, a WeightCopy or an input's default."""
    args: Any = ()
    kwargs: Any = None
    reads: tuple[int, ...] = ()
    """The positions of the ops whose values are among its arguments."""
    attribute: str = ""
    """The name in the model of a weight, module or subgraph."""
    expects: InputType | None = None
    """For an input, the type that its meta states."""
    clamp: tuple[float, float] | None = None
    """An activation that a backend has fused into this op."""
    unpacks: bool = False
    """A delegate that was called as a module gives its only result bare."""
    weights: tuple[WeightCopy, ...] = ()
    """Every weight that it holds: as its target, in its module or among its arguments."""
    key: Any = None
    """Equal for ops that compute the same from the same slots."""

    @property
    def calls(self) -> bool:
        """Whether it calls an operator, a function, a method or a module."""
        return self.kind in ("function", "method", "module")


class PlacedOp(NamedTuple):
    """An op with the graph, or the subgraph, that it is in."""

    prefix: str
    graph: "RunnableGraph"
    op: Op

    @property
    def path(self) -> str:
        return self.prefix + self.op.name

    @property
    def operand_paths(self) -> list[str]:
        return [self.prefix + self.graph.ops[read].name for read in self.op.reads]


@dataclass(frozen=True, eq=False)
class RunnableGraph:
    ops: tuple[Op, ...]
    weights: LiftedWeights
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

    @property
    def output(self) -> Op:
        return self.ops[-1]

    @cached_property
    def last_reads(self) -> dict[int, int]:
        """For the position of each op that is read, that of its last reader."""
        return {read: index for index, op in enumerate(self.ops) for read in op.reads}

    @cached_property
    def by_path(self) -> dict[str, Op]:
        """Every op, those of subgraphs too."""
        return {placed.path: placed.op for placed in self.walk()}

    @property
    def subgraphs(self) -> list["RunnableGraph"]:
        """At every depth."""
        return [op.target for op in self.by_path.values() if isinstance(op.target, RunnableGraph)]

    @cached_property
    def weight_copies(self) -> dict[WeightCopy, str]:
        """Every weight, with the path of an op that holds it."""
        return {weight: path for path, op in self.by_path.items() for weight in op.weights}

    def borrows(self) -> bool:
        return any(weight.borrowed for weight in self.weight_copies)

    def overwritten(self) -> list[str]:
        """The paths of the ops whose weights are no longer what they were."""
        return [path for weight, path in self.weight_copies.items() if weight.overwritten()]

    def walk(self, prefix: str = "") -> Iterator[PlacedOp]:
        """Yields every op, those of subgraphs too."""
        for op in self.ops:
            yield PlacedOp(prefix, self, op)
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


def reordered(graph: RunnableGraph, order: Sequence[int]) -> RunnableGraph:
    """The same graph, which takes as its i-th input the one that was at `order[i]`."""
    places = [index for index, op in enumerate(graph.ops) if op.kind == "input"]
    moved = {places[old]: new for old, new in zip(order, places, strict=True)}

    def follow(value: Any) -> Any:
        return Slot(moved.get(value.index, value.index)) if isinstance(value, Slot) else value

    ops = list(graph.ops)
    for index, op in enumerate(graph.ops):
        reads = tuple(moved.get(read, read) for read in op.reads)
        if reads != op.reads:
            args, kwargs = fx.node.map_aggregate((op.args, op.kwargs), follow)
            key = op.key._replace(arguments=repr((args, kwargs)))
            op = replace(op, args=args, kwargs=kwargs, reads=reads, key=key)
        ops[moved.get(index, index)] = op
    return replace(graph, ops=tuple(ops))


def reweighted(
    graph: RunnableGraph, source: RunnableGraph, names: Container[str] | None
) -> RunnableGraph:
    """`graph` with the tensors and modules of `source` that have these names, or with all."""
    newer = {op.attribute: op for op in source.ops if op.kind in ("weight", "module")}
    ops = []
    for op in graph.ops:
        twin = newer.get(op.attribute)
        wanted = names is None or op.attribute in names
        if wanted and twin is not None and twin.kind == op.kind:
            op = replace(op, target=twin.target, weights=twin.weights, key=_key_with(op, twin))
        ops.append(op)
    return replace(graph, ops=tuple(ops))


def _key_with(op: Op, twin: Op) -> Any:
    """The key of `op` once it has the target of `twin`."""
    if op.kind == "weight":
        return twin.key
    return op.key._replace(target=twin.key.target)
