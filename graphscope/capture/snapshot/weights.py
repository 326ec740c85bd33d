"""Finds the constant behind a placeholder or a `get_attr`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.analysis.facts.writes import written_in_place
from graphscope.capture.snapshot.cache import Reading
from graphscope.capture.snapshot.constants import ConstantReader, Role, is_real
from graphscope.model import Constant, ConstantKind, Graph, Node

_REGISTERS = ("_modules", "_parameters", "_buffers")


def attribute(module: torch.nn.Module | None, target: str) -> tuple[Any, Any]:
    """The object at a dotted path and the one that holds it; None for what is missing."""
    owner, value = None, module
    for name in target.split("."):
        # A module finds what is registered with it only after its usual lookup has raised.
        owner, fields = value, getattr(value, "__dict__", {})
        for register in _REGISTERS:
            if name in fields.get(register, ()):
                value = fields[register][name]
                break
        else:
            value = getattr(owner, name, None)
    return value, owner


class Weights:
    """Remembers constants by node id, for graphs that come without their program."""

    def __init__(self) -> None:
        self._reader = ConstantReader()
        self._remembered: dict[int | None, Constant] = {}
        self._mutated: dict[Node, Node] = {}

    def with_writes(self, graph: Graph) -> Graph:
        """Before functionalization a write is an in-place op, which no signature lists."""
        written = written_in_place(graph)
        for node in map(graph.by_name.get, written):
            if node and node.constant and not node.constant.mutated and node not in self._mutated:
                self._mutated[node] = replace(node, constant=replace(node.constant, mutated=True))
        nodes = (self._mutated.get(n, n) if n.name in written else n for n in graph.nodes)
        return replace(graph, nodes=tuple(nodes))

    def of_inputs(
        self,
        reading: Reading,
        program: ExportedProgram | None,
        roles: dict[str, Role | None],
        own: bool,
    ) -> Iterator[Constant | None]:
        """`own` says that `program` is of this very graph, not one around it."""
        state, constants = (program.state_dict, program.constants) if program else ({}, {})
        for position in reading.inputs:
            node, node_id = reading.live[position], reading.ids[position] if reading.ids else None
            last = self._remembered.get(node_id)
            if (role := roles.get(node.name)) is not None:
                tensor = state[role[1]] if role[1] in state else constants.get(role[1])
                yield self._lifted(node, node_id, role, tensor, last)
            elif node.name in roles and (own or last is None):
                yield None
            elif last is None and is_real(value := node.meta.get("val")):
                yield self.of_attribute(node, value, None)
            else:
                yield last

    def lift(self, node: fx.Node, node_id: int, role: Role, tensor: object) -> None:
        """For an input that is known to be a weight, although no signature says so."""
        self._remembered[node_id] = self._reader.read(role, tensor, node)

    def of_attribute(self, node: fx.Node, tensor: Any, owner: object) -> Constant:
        name = str(node.target)
        kind: ConstantKind = "parameter" if isinstance(tensor, torch.nn.Parameter) else "tensor"
        is_buffer = name.rpartition(".")[2] in getattr(owner, "_buffers", ())
        return self._reader.read(("buffer" if is_buffer else kind, name, False), tensor, node)

    def _lifted(
        self, node: fx.Node, node_id: int | None, role: Role, tensor: object, last: Constant | None
    ) -> Constant:
        kind, name, mutated = role
        if last is not None and not is_real(tensor) and tensor is not None and last.name == name:
            # A partitioner is given fakes of the weights that this node read a moment ago.
            same = (last.kind, name, last.mutated) == role
            return last if same else self._reader.shared(replace(last, kind=kind, mutated=mutated))
        constant = self._reader.read(role, tensor, node)
        if node_id is not None and constant is not last:
            self._remembered[node_id] = constant
        return constant
