"""Proves a condition on an integer from the ops that made it, as `clamp(min=1)` proves `n > 0`.

A float has no range here, since it may be NaN.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import SymPyValueRangeAnalysis, ValueRanges, bound_sympy

from graphscope.capture.frontends.failed_export.graph_so_far import operator_of, value_of

Range = Any
Ops: Any = SymPyValueRangeAnalysis
_ANY: Range = ValueRanges.unknown_int()
_NATURAL: Range = ValueRanges(0, int_oo)
_KEEP_THE_RANGE = frozenset(
    {
        "item", "_local_scalar_dense", "to", "_to_copy", "detach", "clone", "alias", "contiguous",
        "view", "reshape", "flatten", "squeeze", "unsqueeze", "select", "slice", "index",
        "amax", "amin",
    }
)  # fmt: skip
_COUNT = frozenset({"count_nonzero", "argmax", "argmin", "nonzero", "bincount"})
_BINARY: Mapping[str, Callable[[Range, Range], Range]] = {
    "add": Ops.add,
    "sub": lambda left, right: Ops.add(left, ValueRanges(-right.upper, -right.lower)),
    "mul": Ops.mul,
    "maximum": Ops.maximum,
    "clamp_min": Ops.maximum,
    "minimum": Ops.minimum,
    "clamp_max": Ops.minimum,
}


def has_one_outcome(condition: Any, nodes: Sequence[fx.Node], known: Mapping[Any, Range]) -> bool:
    """`nodes` are ATen's, and `known` are the ranges that export has for its symbols."""
    if not all(symbol.is_integer for symbol in condition.free_symbols):
        return False
    if any(map(_overwrites_integers, nodes)):  # A view of them may have been read since.
        return False
    ranges = dict(known)
    of_nodes: dict[fx.Node, Range] = {}
    for node in nodes:
        of_nodes[node] = _range_of(node, of_nodes)
        value = value_of(node)
        if isinstance(value, torch.SymInt) and value.node._expr.is_Symbol:
            symbol = value.node._expr
            ranges[symbol] = ranges.get(symbol, _ANY) & of_nodes[node]
    try:
        return bool(bound_sympy(condition, ranges).is_singleton())
    except (AssertionError, KeyError, NotImplementedError):  # torch bounds only some functions.
        return False


def _overwrites_integers(node: fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    if schema is None or not schema.is_mutable:
        return False
    value = value_of(node)
    return not isinstance(value, torch.Tensor) or not value.is_floating_point()


def _range_of(node: fx.Node, ranges: Mapping[fx.Node, Range]) -> Range:
    value = value_of(node)
    if isinstance(value, torch.SymInt):
        return _computed(node, ranges)
    if not isinstance(value, torch.Tensor):
        return _ANY
    if value.dtype == torch.bool:
        return ValueRanges(0, 1)
    if value.dtype == torch.int64:  # It is taken not to overflow.
        return _computed(node, ranges)
    if value.dtype not in (torch.int32, torch.int16, torch.int8, torch.uint8):
        return _ANY
    limits = torch.iinfo(value.dtype)
    possible: Range = ValueRanges(limits.min, limits.max)
    computed = _computed(node, ranges)
    return computed if computed.issubset(possible) else possible


def _computed(node: fx.Node, ranges: Mapping[fx.Node, Range]) -> Range:
    def operand(value: object) -> Range:
        if isinstance(value, fx.Node):
            return ranges.get(value, _ANY)
        return ValueRanges.wrap(sympy.Integer(value)) if type(value) is int else _ANY

    namespace, _, name = operator_of(node).partition(".")
    if namespace != "aten" or not node.args:
        return _ANY
    first = operand(node.args[0])
    if name in _KEEP_THE_RANGE or (name in ("max", "min") and len(node.args) == 1):
        return first
    if name in _COUNT:
        return _NATURAL
    if name in _BINARY and len(node.args) == 2 and not node.kwargs:
        return _BINARY[name](first, operand(node.args[1]))
    if name == "abs":
        return Ops.abs(first)
    if name == "sum":
        return Ops.mul(first, _terms_of_sum(node))
    if name == "clamp":
        given = dict(zip(("min", "max"), node.args[1:], strict=False)) | dict(node.kwargs)
        if given.get("min") is not None:
            first = Ops.maximum(first, operand(given["min"]))
        if given.get("max") is not None:
            first = Ops.minimum(first, operand(given["max"]))
        return first
    return _ANY


def _terms_of_sum(node: fx.Node) -> Range:
    """How many elements go into each of its results."""
    given, result = value_of(node.all_input_nodes[0]).shape, value_of(node).shape
    if not all(type(size) is int and size > 0 for size in (*given, *result)):
        return _NATURAL
    return ValueRanges.wrap(sympy.Integer(math.prod(given) // math.prod(result)))
