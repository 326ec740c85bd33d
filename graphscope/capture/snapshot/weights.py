"""Finds the constant behind a placeholder or a `get_attr`."""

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
    owner = None
    value = module
    for name in target.split("."):
        owner = value
        value = _member(owner, name)
    return value, owner


def _member(owner: object, name: str) -> Any:
    """A module finds what is registered with it only after its usual lookup has raised."""
    fields = getattr(owner, "__dict__", {})
    for register in _REGISTERS:
        if name in fields.get(register, ()):
            return fields[register][name]
    return getattr(owner, name, None)


class Weights:
    """Remembers constants by node id, for graphs that come without their program."""

    def __init__(self) -> None:
        self._reader = ConstantReader()
        self._remembered: dict[int | None, Constant] = {}
        self._as_mutated: dict[Node, Node] = {}

    def with_writes(self, graph: Graph) -> Graph:
        """Before functionalization a write is an in-place op, which no signature lists."""
        written = written_in_place(graph)
        if not written:
            return graph
        nodes = (self._mutated(node) if node.name in written else node for node in graph.nodes)
        return replace(graph, nodes=tuple(nodes))

    def _mutated(self, node: Node) -> Node:
        if node.constant is None or node.constant.mutated:
            return node
        if node not in self._as_mutated:
            self._as_mutated[node] = replace(node, constant=replace(node.constant, mutated=True))
        return self._as_mutated[node]

    def of_inputs(
        self,
        reading: Reading,
        program: ExportedProgram | None,
        roles: dict[str, Role | None],
        is_own_program: bool,
    ) -> dict[int, Constant]:
        """By position, the inputs that are constants. `program` may be one around the graph."""
        state = program.state_dict if program else {}
        other_tensors = program.constants if program else {}
        constants = {}
        for position in reading.inputs:
            node = reading.live[position]
            node_id = reading.ids[position] if reading.ids else None
            role = roles.get(node.name)
            if role is not None:
                tensor = state[role.name] if role.name in state else other_tensors.get(role.name)
                constants[position] = self._lifted(node, node_id, role, tensor)
            elif node_id in self._remembered:
                is_users_input = is_own_program and node.name in roles
                if not is_users_input:
                    constants[position] = self._remembered[node_id]
            elif node.name not in roles and is_real(node.meta.get("val")):
                constants[position] = self.of_attribute(node, node.meta["val"], None)
        return constants

    def lift(self, node: fx.Node, node_id: int, role: Role, tensor: object) -> None:
        """For an input that is known to be a weight, although no signature says so."""
        self._remembered[node_id] = self._reader.read(role, tensor, node)

    def of_attribute(self, node: fx.Node, tensor: Any, owner: object) -> Constant:
        name = str(node.target)
        kind: ConstantKind = "tensor"
        if name.rpartition(".")[2] in getattr(owner, "_buffers", ()):
            kind = "buffer"
        elif isinstance(tensor, torch.nn.Parameter):
            kind = "parameter"
        return self._reader.read(Role(kind, name), tensor, node)

    def _lifted(self, node: fx.Node, node_id: int | None, role: Role, tensor: object) -> Constant:
        last = self._remembered.get(node_id)
        is_stand_in = tensor is not None and not is_real(tensor)
        if is_stand_in and last is not None and last.name == role.name:
            # A partitioner is given fakes of the weights that this node read a moment ago.
            if last.kind == role.kind and last.mutated == role.mutated:
                return last
            return self._reader.shared(replace(last, kind=role.kind, mutated=role.mutated))
        constant = self._reader.read(role, tensor, node)
        if node_id is not None:
            self._remembered[node_id] = constant
        return constant
