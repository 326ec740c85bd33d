"""Finds the constant behind a placeholder or a `get_attr`."""

from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.capture.constants import ConstantKind, ConstantReader, is_real
from graphscope.capture.operators import describe
from graphscope.model import Constant

_KINDS: dict[str, ConstantKind] = {
    "PARAMETER": "parameter",
    "BUFFER": "buffer",
    "CONSTANT_TENSOR": "tensor",
}

Lifted = dict[str, tuple[ConstantKind, str, object, bool] | None]
"""By input name: the kind, the name in the model, the tensor and whether it is written to.

A user's input is None.
"""


def lifted_inputs(program: ExportedProgram) -> Lifted:
    signature, state, constants = program.graph_signature, program.state_dict, program.constants
    written = {spec.target for spec in signature.output_specs if "MUTATION" in spec.kind.name}
    lifted: Lifted = {}
    for spec in signature.input_specs:
        kind, target = _KINDS.get(spec.kind._name_), spec.target
        if kind is None or target is None:
            lifted[spec.arg.name] = None
        else:
            tensor = state[target] if target in state else constants.get(target)
            lifted[spec.arg.name] = kind, target, tensor, target in written
    return lifted


def attribute(module: torch.nn.Module | None, target: str) -> tuple[Any, Any]:
    """The object at a dotted path and the one that holds it; None for what is missing."""
    owner, value = None, module
    for name in target.split("."):
        owner, value = value, getattr(value, name, None)
    return value, owner


class Weights:
    """Remembers constants by node id, for graphs that come without their program."""

    def __init__(self) -> None:
        self._reader = ConstantReader()
        self._remembered: dict[int, Constant] = {}

    def of_input(
        self, node: fx.Node, node_id: int | None, lifted: Lifted, own: bool
    ) -> Constant | None:
        """`own` says that `lifted` is of this very graph, not of a program around it."""
        last = None if node_id is None else self._remembered.get(node_id)
        entry = lifted.get(node.name)
        if entry is not None:
            kind, name, tensor, mutated = entry
            mutated = mutated or (kind == "buffer" and _is_written(node))
            if (
                last is not None
                and last.name == name
                and tensor is not None
                and not is_real(tensor)
            ):
                # A partitioner is given fakes of the weights that this node read a moment ago.
                return self._reader.shared(replace(last, kind=kind, mutated=mutated))
            constant = self._reader.read(kind, name, tensor, mutated)
        elif node.name in lifted and (own or last is None):
            return None
        elif last is not None:
            return last
        elif is_real(value := node.meta.get("val")):
            kind = "parameter" if isinstance(value, torch.nn.Parameter) else "tensor"
            return self._reader.read(kind, str(node.target), value, _is_written(node))
        else:
            return None
        if node_id is not None:
            self._remembered[node_id] = constant
        return constant

    def of_attribute(self, node: fx.Node, tensor: torch.Tensor, owner: object) -> Constant:
        name = str(node.target)
        if isinstance(tensor, torch.nn.Parameter):
            return self._reader.read("parameter", name, tensor, False)
        is_buffer = name.rpartition(".")[2] in getattr(owner, "_buffers", ())
        kind: ConstantKind = "buffer" if is_buffer else "tensor"
        return self._reader.read(kind, name, tensor, _is_written(node))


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
