"""A graph frozen for running: its ops and its own copies of the weights, safe from later edits."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import torch

from graphscope.verify.run.copies import UnrunnableError
from graphscope.verify.run.weights import Weights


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
    """A callable, a method's name, a module, a Program, a Held weight or an input's default."""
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
    key: Any = None
    """Equal for ops that compute the same from the same slots."""


@dataclass(frozen=True, eq=False)
class Program:
    ops: tuple[Op, ...]
    weights: Weights
    """What was known of the signature, with copies for tensors."""
    backend: str | None = None
    """Set on a delegate."""

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """Equal for programs that differ in nothing but names."""
        return (self.weights.writes, *(op.key for op in self.ops))

    @cached_property
    def inputs(self) -> tuple[Op, ...]:
        return tuple(op for op in self.ops if op.kind == "input")

    @cached_property
    def last_reads(self) -> dict[int, int]:
        return {read: index for index, op in enumerate(self.ops) for read in op.reads}

    def walk(self, prefix: str = "") -> "Iterator[tuple[str, Program, Op]]":
        """Yields every op, subgraphs included, with the prefix of its path and its program."""
        for op in self.ops:
            yield prefix, self, op
            if isinstance(op.target, Program):
                yield from op.target.walk(f"{prefix}{op.attribute}/")


def grafted(program: Program, branch: Sequence[str], new: Program) -> Program:
    """`program` with `new` in place of the subgraph that the names in `branch` lead to."""
    if not branch:
        return new
    ops = list(program.ops)
    for index, op in enumerate(ops):
        if op.kind == "subgraph" and op.attribute == branch[0]:
            inner = grafted(op.target, branch[1:], new)
            ops[index] = replace(op, target=inner, key=inner.key)
            return replace(program, ops=tuple(ops))
    raise UnrunnableError(f"the graph around the branch {branch[0]} is unknown")


def reweighted(program: Program, source: Program, names: Container[str] | None) -> Program:
    """`program` with the tensors and modules of `source` that have these names, or with all."""
    newer = {op.attribute: op for op in source.ops if op.kind in ("weight", "module")}
    ops = []
    for op in program.ops:
        twin = newer.get(op.attribute)
        if twin and twin.kind == op.kind and (names is None or op.attribute in names):
            key = twin.key if op.kind == "weight" else (op.kind, twin.key[1], *op.key[2:])
            op = replace(op, target=twin.target, key=key)
        ops.append(op)
    return replace(program, ops=tuple(ops))
