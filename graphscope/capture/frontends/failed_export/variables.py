"""Puts a condition on torch's symbols into the names of the model's own variables."""

from collections.abc import Iterator, Mapping
from typing import Any

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

_MOST_ITEMS = 16


def names_of_symbols(variables: Mapping[str, Any]) -> dict[Any, Any]:
    """For a symbol, an expression in a frame's variables. A number goes before a tensor's size."""
    found = [pair for name, value in variables.items() for pair in _symbolic(name, value)]
    names: dict[Any, Any] = {}
    for name, expression in sorted(found, key=lambda pair: ".shape[" in pair[0]):
        offset, symbol = expression.as_coeff_Add()
        if symbol.is_Symbol:
            names.setdefault(symbol, sympy.Symbol(name) - offset)
    return names


def in_words(condition: Any, names: Mapping[Any, Any]) -> str:
    """As Python. It is empty if some symbol has no name."""
    if not condition.free_symbols <= names.keys():
        return ""
    with sympy.evaluate(False):
        named = condition.xreplace(dict(names))
    return str(PythonPrinter().doprint(named))


def _symbolic(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    value = _behind_dynamo(value)
    kind = type(value)  # `isinstance` would run the code of a user's lazy object.
    if kind in (torch.SymInt, torch.SymFloat):
        yield name, value.node.expr
    elif issubclass(kind, torch._subclasses.FakeTensor):
        with torch._C.DisableTorchFunction():
            shape = value.shape
        for dimension, size in enumerate(shape):
            yield from _symbolic(f"{name}.shape[{dimension}]", size)
    elif kind in (list, tuple, torch.Size) and not name.endswith("]"):
        for position, item in enumerate(value[:_MOST_ITEMS]):
            yield from _symbolic(f"{name}[{position}]", item)


def node_of_variable(value: Any) -> torch.fx.Node | None:
    """The node behind one of Dynamo's stand-ins for a tensor or a number."""
    proxy = _fields_of_variable(value).get("proxy")
    return proxy.node if isinstance(proxy, torch.fx.Proxy) else None


def _behind_dynamo(value: Any) -> Any:
    if node := node_of_variable(value):
        return node.meta.get("example_value")
    return _fields_of_variable(value).get("items", value)


def _fields_of_variable(value: Any) -> Mapping[str, Any]:
    """A lazy one is left as it is, since to look inside it would add to the graph."""
    if not type(value).__module__.startswith("torch._dynamo.variables"):
        return {}
    return vars(value.unwrap()) if hasattr(type(value), "unwrap") else {}
