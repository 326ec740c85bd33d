"""Finds the constant behind a placeholder or a `get_attr`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.snapshot.constants import ConstantKind, ConstantReader, Role, is_real
from graphscope.capture.snapshot.last_reading import Reading
from graphscope.capture.snapshot.operators import describe
from graphscope.model import Constant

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
            else:
                yield last or self._val(node)

    def of_attribute(self, node: fx.Node, tensor: torch.Tensor, owner: object) -> Constant:
        name = str(node.target)
        if isinstance(tensor, torch.nn.Parameter):
            return self._reader.read(("parameter", name, False), tensor, node)
        is_buffer = name.rpartition(".")[2] in getattr(owner, "_buffers", ())
        kind: ConstantKind = "buffer" if is_buffer else "tensor"
        return self._reader.read((kind, name, _is_written(node)), tensor, node)

    def _lifted(
        self, node: fx.Node, node_id: int | None, role: Role, tensor: object, last: Constant | None
    ) -> Constant:
        kind, name, mutated = role
        if kind == "buffer" and not mutated and _is_written(node):
            role = kind, name, True
        if last is not None and not is_real(tensor) and tensor is not None and last.name == name:
            # A partitioner is given fakes of the weights that this node read a moment ago.
            same = (last.kind, name, last.mutated) == role
            return last if same else self._reader.shared(replace(last, kind=kind, mutated=role[2]))
        constant = self._reader.read(role, tensor, node)
        if node_id is not None and constant is not last:
            self._remembered[node_id] = constant
        return constant

    def _val(self, node: fx.Node) -> Constant | None:
        if not is_real(value := node.meta.get("val")):
            return None
        kind: ConstantKind = "parameter" if isinstance(value, torch.nn.Parameter) else "tensor"
        return self._reader.read((kind, str(node.target), _is_written(node)), value, node)


def _is_written(node: fx.Node) -> bool:
    """Before functionalization a write is an in-place op, and the signature does not list it."""
    for user in node.users:
        if user.op != "call_function":
            continue
        operator = describe(user.target)[1]
        if operator.writes or "running_mean" in operator.parameters:
            arguments = dict(zip(operator.parameters, user.args, strict=False)) | user.kwargs
            # A norm in training moves its statistics, although its schema does not say so.
            moves = arguments.get("training") is True and "functional" not in operator.name
            written = operator.writes or (("running_mean", "running_var") if moves else ())
            if any(arguments.get(name) is node for name in written):
                return True
    return False
