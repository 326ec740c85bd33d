"""Chooses what to call in PyTorch for a node's target."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import fx
from torch._ops import OpOverload

from graphscope.execute import operators
from graphscope.execute.emulation import emulated
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.kernels import basic

_MEMORY_OPS = {"view": basic.view, "alloc": basic.alloc}


class Substitute(NamedTuple):
    function: Any
    kwargs: Mapping[str, Any]
    """Those of the node that the function takes."""


def substitute(node: fx.Node) -> Substitute:
    """Raises UnrunnableError for a call that must not be made."""
    target = operators.unwrapped(node.target)
    why_not_run = _why_op_is_not_run if isinstance(target, OpOverload) else _why_not_run
    if reason := why_not_run(target):
        raise UnrunnableError(f"{operators.name_of(target)} {reason}")
    if _prints(target):
        return Substitute(basic.nothing, {})
    if getattr(target, "__module__", None) == "executorch.exir.memory":
        return Substitute(_MEMORY_OPS.get(target.__name__, basic.nothing), {})
    kwargs = dict(node.kwargs)
    if isinstance(target, OpOverload) and (functional := _functional_variant(target)):
        for name in _out_parameters(target):
            kwargs.pop(name, None)
        target = functional
    return Substitute(emulated(target, node), kwargs)


def _why_not_run(target: Any) -> str | None:
    if operators.communicates(target):
        return "would communicate with other processes"
    if hasattr(target, "_inductor_lowering_function"):
        return "runs only inside Inductor"
    return None


_why_op_is_not_run = functools.cache(_why_not_run)
"""Only for operators, which live for ever. A cache would keep the user's functions alive."""


def _prints(target: Any) -> bool:
    if isinstance(target, OpOverload):
        return bool(target._schema.name == "aten::_print")
    return target is print or (operators.is_higher_order(target) and target.name() == "print")


def _out_parameters(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out]


def _input_types(op: OpOverload) -> dict[str, str]:
    inputs = (argument for argument in op._schema.arguments if not argument.is_out)
    return {argument.name: str(argument.type) for argument in inputs}


@functools.cache
def _functional_variant(op: OpOverload) -> OpOverload | None:
    """Most out variants have a kernel only in the runtime, so their functional twin is run."""
    # One that returns nothing is read through the tensors that it was given.
    if not _out_parameters(op) or not op._schema.returns:
        return None
    packet, wanted = op.overloadpacket, _input_types(op)
    twins: list[OpOverload] = []
    for name in packet.overloads():
        overload = getattr(packet, name)
        same_types = list(_input_types(overload).values()) == list(wanted.values())
        if same_types and not _out_parameters(overload):
            twins.append(overload)
    # The two variants do not always name their parameters alike.
    for twin in twins:
        if list(_input_types(twin)) == list(wanted):
            return twin
    return twins[0] if twins else None
