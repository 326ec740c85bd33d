"""Some of a program's ops as a program of their own. Each cut edge becomes an input."""

import enum
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.execute.inputs import Inputs
from graphscope.experiments.shrink import source
from graphscope.experiments.shrink.edge_values import made_up, values_of
from graphscope.experiments.shrink.ops import Ops
from graphscope.experiments.shrink.provenance import Provenance, provenances
from graphscope.experiments.shrink.source import identifier, literal


class Keep(enum.Enum):
    """Which tensors of a cut have the user's values. The others are random."""

    NOTHING = enum.auto()
    INPUTS = enum.auto()
    """Those that no weight went into."""
    ACTIVATIONS = enum.auto()
    """All but those that were computed from weights alone."""
    EVERYTHING = enum.auto()

    def covers(self, provenance: Provenance) -> bool:
        if self is Keep.INPUTS:
            return Provenance.WEIGHTS not in provenance
        if self is Keep.ACTIVATIONS:
            return provenance != Provenance.WEIGHTS
        return self is Keep.EVERYTHING


@dataclass(frozen=True, eq=False)
class Cut:
    """Its program is made by running its source, so a script shows exactly what was tried."""

    lines: tuple[str, ...]
    """They define `program`, and read real values from `saved`."""
    saved: dict[str, torch.Tensor]
    holds: Provenance
    """What the real values in `lines` and `saved` were computed from."""

    def export(self) -> ExportedProgram:
        """The program shares the tensors of `saved`."""
        names: dict[str, Any] = {"saved": self.saved}
        exec("\n".join(["import math, operator, torch", *self.lines]), names)
        program: ExportedProgram = names["program"]
        return program


class Cutter:
    """Makes the cuts of one program, which it only reads."""

    def __init__(self, program: ExportedProgram) -> None:
        module = program.module(check_guards=False)
        placeholders = module.graph.find_nodes(op="placeholder")
        inputs = dict(zip(placeholders, pytree.tree_leaves(program.example_inputs), strict=True))
        self._inputs = inputs
        self._values = values_of(module, Inputs(tuple(inputs.values()), {}))
        self._provenances = provenances(module, inputs)
        self._buffers = {name for name, _ in module.named_buffers(remove_duplicate=False)}
        self.ops = Ops(module.graph)

    def cut(self, ops: Collection[fx.Node], keep: Keep) -> Cut:
        calls = self.ops.with_getitems(ops)
        edges = self.ops.read_by(calls)
        real = self._real(edges)
        writer = _CutWriter(self._buffers)
        holds = Provenance.CODE
        for node in edges:
            value = real[node] if node in real else made_up(node)
            provenance = self._provenances[node]
            is_tensor = isinstance(value, torch.Tensor)
            # A number on an edge is written as it is, since it may be a size or an index.
            is_real = node in real and (keep.covers(provenance) or not is_tensor)
            writer.add_edge(node, value, is_real)
            if is_real:
                holds |= provenance
        return Cut(writer.lines(calls), writer.saved, holds)

    def _real(self, nodes: list[fx.Node]) -> dict[fx.Node, Any]:
        values = {node: self._inputs[node] for node in nodes if node.op == "placeholder"}
        values |= {node: source.attribute(node) for node in nodes if node.op == "get_attr"}
        calls = {node.name: node for node in nodes if node.op == "call_function"}
        for name, value in self._values.real(calls).items():
            values[calls[name]] = value
        return values


class _CutWriter:
    """Writes the source of one cut: a module, its inputs and the call of `export`."""

    def __init__(self, buffers: Collection[str]) -> None:
        self.saved: dict[str, torch.Tensor] = {}
        self._buffers = buffers
        self._branches: list[fx.Node] = []
        self._registrations: list[str] = []
        self._inputs: dict[fx.Node, str] = {}
        """The expression for the example of each input."""
        self._spellings: dict[fx.Node, str] = {}
        """How `forward` writes each node that is not one of its variables."""

    def add_edge(self, node: fx.Node, value: Any, is_real: bool) -> None:
        name = identifier(node.name)
        if isinstance(value, fx.GraphModule):
            self._branches.append(node)
        elif not isinstance(value, torch.Tensor):
            self._spellings[node] = literal(value)
        elif node.op == "get_attr":
            self._spellings[node] = f"self.{name}"
            self._register(node, value, self._tensor(name, value, is_real))
        else:
            self._inputs[node] = self._tensor(name, value, is_real)

    def lines(self, calls: list[fx.Node]) -> tuple[str, ...]:
        lines = ["generator = torch.Generator().manual_seed(0)", "", "class Cut(torch.nn.Module):"]
        if self._registrations:
            body = ["super().__init__()", *self._registrations]
            lines += source.indented(["def __init__(self):", *source.indented(body), ""])
        lines += source.indented(self._forward(calls))
        lines += ["", f"inputs = {source.tuple_of(list(self._inputs.values()))}"]
        if any(_dynamic_axes(node) for node in self._inputs):
            shapes = source.tuple_of([_dynamic_shape(node) for node in self._inputs])
            lines.append(f"program = torch.export.export(Cut(), inputs, dynamic_shapes={shapes})")
        else:
            lines.append("program = torch.export.export(Cut(), inputs)")
        return tuple(lines)

    def _forward(self, calls: list[fx.Node]) -> list[str]:
        parameters = ["self", *(self._spell(node) for node in self._inputs)]
        results = [self._spell(node) for node in _results(calls)]
        returned = results[0] if len(results) == 1 else source.tuple_of(results)
        body = [*source.statements([*self._branches, *calls], self._spell), f"return {returned}"]
        return [f"def forward({', '.join(parameters)}):", *source.indented(body)]

    def _spell(self, node: fx.Node) -> str:
        return self._spellings.get(node, identifier(node.name))

    def _tensor(self, name: str, tensor: torch.Tensor, is_real: bool) -> str:
        if not is_real:
            return source.random_like(tensor)
        self.saved[name] = tensor.detach()
        return f"saved[{name!r}]"

    def _register(self, node: fx.Node, weight: torch.Tensor, value: str) -> None:
        name = identifier(node.name)
        if isinstance(weight, nn.Parameter) and weight.requires_grad:
            line = f"self.{name} = torch.nn.Parameter({value})"
        elif isinstance(weight, nn.Parameter):
            line = f"self.{name} = torch.nn.Parameter({value}, requires_grad=False)"
        elif node.target in self._buffers:
            line = f"self.register_buffer({name!r}, {value})"
        else:
            line = f"self.{name} = {value}"
        self._registrations.append(line)


def _results(calls: list[fx.Node]) -> list[fx.Node]:
    """The tensors that no other of `calls` reads, and those that the whole program returns."""
    inside = set(calls)
    results = []
    for node in calls:
        is_returned = any(user.op == "output" for user in node.users)
        if _gives_tensor(node) and (is_returned or inside.isdisjoint(node.users)):
            results.append(node)
    return results


def _gives_tensor(node: fx.Node) -> bool:
    if "val" in node.meta:
        return isinstance(node.meta["val"], torch.Tensor)
    schema = getattr(node.target, "_schema", None)
    return schema is not None and [str(result.type) for result in schema.returns] == ["Tensor"]


def _dynamic_axes(node: fx.Node) -> list[int]:
    shape = getattr(node.meta.get("val"), "shape", ())
    return [axis for axis, size in enumerate(shape) if isinstance(size, torch.SymInt)]


def _dynamic_shape(node: fx.Node) -> str:
    entries = [f"{axis}: torch.export.Dim.AUTO" for axis in _dynamic_axes(node)]
    return "{" + ", ".join(entries) + "}"
