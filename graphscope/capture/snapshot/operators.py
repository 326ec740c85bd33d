"""Names what a node calls, and reads from its schema what only torch knows."""

import inspect
import sys
from typing import Any

import torch

from graphscope.model import Dialect, FrozenDict, Operator, printed

_MODULE_NAMES = {"_operator": "operator", "torch._C._nn": "torch.nn.functional"}
DESCRIBED: dict[int, tuple[str, Operator]] = {}
"""What `describe` has given, by the address of the target."""
_held: list[object] = []


def describe(target: Any) -> tuple[str, Operator]:
    """The printed target and the operator of a `call_function` node."""
    if known := DESCRIBED.get(id(target)):
        return known
    text, operator = _describe(target)
    # These live as long as the process. A user's function may hold tensors.
    if operator.dialect != "python" or inspect.isbuiltin(target) or text.startswith("executorch."):
        _held.append(target)
        DESCRIBED[id(target)] = text, operator
    return text, operator


def _describe(target: Any) -> tuple[str, Operator]:
    # An edge or backend operator wraps the registered one.
    for overload in (target, getattr(target, "_op", None)):
        if isinstance(overload, torch._ops.OpOverload):
            return _registered(overload, _dialect(target))
    if isinstance(target, torch._ops.HigherOrderOperator):
        name = f"higher_order.{target._name}"
        return name, Operator(name, "higher_order")
    if isinstance(target, torch._ops.OpOverloadPacket):
        return str(target), Operator(str(target), "aten")
    if type(target).__name__ == "EdgeOpOverloadPacket":
        return str(target._op), Operator(str(target._op), "edge")
    name = _function_name(target)
    return name, Operator(name, "python")


def describe_method(name: str) -> Operator:
    """The operator of a `call_method` node, where a trailing underscore means in place."""
    in_place = name.endswith("_") and not name.endswith("__")
    return Operator(f"Tensor.{name}", "python", ("self",), ("self",) if in_place else ())


def _registered(overload: Any, dialect: Dialect) -> tuple[str, Operator]:
    schema = overload._schema
    name = sys.intern(schema.name.replace("::", "."))
    aliasing = any(result.alias_info for result in schema.returns)
    operator = Operator(
        name,
        dialect,
        parameters=tuple(a.name for a in schema.arguments if not a.kwarg_only),
        writes=tuple(a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write),
        random=torch.Tag.nondeterministic_seeded in overload.tags,
        defaults=FrozenDict(
            {a.name: _printed_default(a) for a in schema.arguments if a.has_default_value()}
        ),
        aliases=tuple(a.name for a in schema.arguments if a.alias_info) if aliasing else (),
    )
    return f"{name}.{schema.overload_name or 'default'}", operator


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
