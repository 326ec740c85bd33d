"""Puts a condition on torch's symbols into the names of the model's own variables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

_MOST_ITEMS = 16


class Variable(NamedTuple):
    """A variable of the model, or a part of one, whose value is `symbol + offset`."""

    name: str
    item: int | None
    dimension: int | None
    symbol: Any
    offset: Any

    @property
    def code(self) -> str:
        code = self.name if self.item is None else f"{self.name}[{self.item}]"
        return code if self.dimension is None else f"{code}.shape[{self.dimension}]"


class _Printer(PythonPrinter):
    def _print_Float(self, expr: Any) -> str:
        return repr(float(expr))


def symbolic_variables(variables: Mapping[str, Any], line: str) -> list[Variable]:
    """First those that the line's code names, and a number before a tensor's size."""
    named = set(re.findall(r"\w+", line))
    found = [one for name, value in variables.items() for one in _symbolic(name, value)]
    return sorted(found, key=lambda one: (one.name not in named, one.dimension is not None))


def names_of_symbols(variables: Sequence[Variable]) -> dict[Any, Any]:
    """For a symbol, an expression in the first variable that holds it."""
    return {
        one.symbol: sympy.Symbol(one.code, integer=one.symbol.is_integer, real=True) - one.offset
        for one in reversed(variables)
    }


def in_words(condition: Any, names: Mapping[Any, Any]) -> str:
    """As Python. It is empty if some symbol has no name."""
    if not condition.free_symbols <= names.keys():
        return ""
    return str(_Printer().doprint(condition.xreplace(dict(names))))


def _symbolic(
    name: str, value: Any, item: int | None = None, dimension: int | None = None
) -> Iterator[Variable]:
    value = _behind_dynamo(value)
    kind = type(value)  # `isinstance` would run the code of a user's lazy object.
    if kind in (torch.SymInt, torch.SymFloat):
        offset, symbol = value.node.expr.as_coeff_Add()
        if symbol.is_Symbol:
            yield Variable(name, item, dimension, symbol, offset)
    elif issubclass(kind, torch._subclasses.FakeTensor):
        with torch._C.DisableTorchFunction():
            shape = value.shape
        for index, size in enumerate(shape):
            yield from _symbolic(name, size, item, index)
    elif kind in (list, tuple, torch.Size) and item is None:
        for position, element in enumerate(value[:_MOST_ITEMS]):
            yield from _symbolic(name, element, position)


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
