"""Names what a node calls, and reads from its schema what only torch knows."""

import inspect
import sys
from typing import Any, NamedTuple

import torch

from graphscope.model import Dialect, FrozenDict, Operator, printed

_MODULE_NAMES = {"_operator": "operator", "torch._C._nn": "torch.nn.functional"}


class Described(NamedTuple):
    target: str
    """As it is printed."""
    operator: Operator


_described: dict[int, Described] = {}
"""By the address of the target."""
_held: list[object] = []
"""Those targets, so that no other object comes to have their addresses."""


def describe(target: Any) -> Described:
    """For the target of a `call_function` node."""
    described = _described.get(id(target))
    if described is None:
        described = _describe(target)
        # Registered operators and builtins live on anyway. A user's function may hold tensors.
        is_function = described.operator.dialect == "python" and not inspect.isbuiltin(target)
        if not is_function or described.target.startswith("executorch."):
            _held.append(target)
            _described[id(target)] = described
    return described


def _describe(target: Any) -> Described:
    # An edge or backend operator wraps the registered one.
    for overload in (target, getattr(target, "_op", None)):
        if isinstance(overload, torch._ops.OpOverload):
            return _registered(overload, _dialect(target))
    if isinstance(target, torch._ops.HigherOrderOperator):
        return _without_schema(f"higher_order.{target._name}", "higher_order")
    if isinstance(target, torch._ops.OpOverloadPacket):
        return _without_schema(str(target), "aten")
    if type(target).__name__ == "EdgeOpOverloadPacket":
        return _without_schema(str(target._op), "edge")
    return _without_schema(_function_name(target), "python")


def _without_schema(name: str, dialect: Dialect) -> Described:
    return Described(name, Operator(name, dialect))


def describe_method(name: str) -> Operator:
    """The operator of a `call_method` node, where a trailing underscore means in place."""
    in_place = name.endswith("_") and not name.endswith("__")
    writes = ("self",) if in_place else ()
    return Operator(f"Tensor.{name}", "python", parameters=("self",), writes=writes)


def _registered(overload: Any, dialect: Dialect) -> Described:
    schema = overload._schema
    name = sys.intern(schema.name.replace("::", "."))
    arguments = schema.arguments
    aliased = [argument for argument in arguments if argument.alias_info]
    optional = [argument for argument in arguments if argument.has_default_value()]
    returns_alias = any(result.alias_info for result in schema.returns)
    operator = Operator(
        name,
        dialect,
        parameters=tuple(argument.name for argument in arguments if not argument.kwarg_only),
        writes=tuple(argument.name for argument in aliased if argument.alias_info.is_write),
        random=torch.Tag.nondeterministic_seeded in overload.tags,
        defaults=FrozenDict({argument.name: _printed_default(argument) for argument in optional}),
        aliases=tuple(argument.name for argument in aliased) if returns_alias else (),
    )
    return Described(f"{name}.{schema.overload_name or 'default'}", operator)


def _printed_default(argument: Any) -> str:
    """As `printed` gives the same value when a node passes it."""
    value = argument.default_value
    return printed(tuple(value) if isinstance(value, list) else value)


def _dialect(target: Any) -> Dialect:
    # By name, so that reading a graph never imports ExecuTorch.
    classes = {cls.__name__ for cls in type(target).__mro__}
    if "BackendOpOverload" in classes:
        return "backend"
    if "EdgeOpOverload" in classes:
        return "edge"
    return "out" if any(argument.is_out for argument in target._schema.arguments) else "aten"


def _function_name(target: Any) -> str:
    name = getattr(target, "__name__", None)
    if not isinstance(name, str):
        return type(target).__name__
    module = getattr(target, "__module__", None)
    if not isinstance(module, str) or module in ("builtins", "__main__"):
        return name
    return sys.intern(f"{_MODULE_NAMES.get(module, module)}.{name}")
