"""Reads the type of a live value without adding a guard on a symbolic size."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import torch

from graphscope.model import OtherType, TensorType, TupleType, ValueType, dim_order_of, short_dtype

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def type_of(value: object) -> ValueType:
    return _type_from(type_key(value))


def type_key(value: Any) -> Hashable:
    """A key that is cheap to make and safe to compare, equal for values of one type.

    It is `(dtype, shape, strides)` for a tensor, `(None, *items)` for a tuple, and else a text.
    """
    if isinstance(value, torch.Tensor):
        try:
            shape, strides = value.shape, value.stride()
        except RuntimeError:  # Sparse tensors have no strides, and nested ones no shape.
            if value.is_nested:
                return f"nested {short_dtype(str(value.dtype))}"
            shape, strides = value.shape, ()
        if value._has_symbolic_sizes_strides:
            return value.dtype, tuple(map(size_of, shape)), tuple(map(_hint, strides))
        return value.dtype, shape, strides
    if isinstance(value, tuple | list):
        return None, *map(type_key, value)
    if isinstance(value, SYMBOLIC):
        return f"{type(value).__name__}({size_of(value)})"
    return "None" if value is None else type(value).__name__


def size_of(size: Any) -> int | str:
    """A size as a number or, where it is symbolic, as its printed expression."""
    if not isinstance(size, SYMBOLIC):
        return int(size)
    expression = getattr(size.node, "expr", None)
    return str(size) if expression is None else _printed(expression)


@lru_cache(maxsize=4096, typed=True)
def _printed(expression: Any) -> int | str:
    return int(expression) if getattr(expression, "is_Integer", False) else str(expression)


def example_of(size: Any) -> int:
    """A size as it is for the example inputs; 0 if it depends on data."""
    return _hint(size) or 0


def _hint(size: Any) -> int | None:
    """A size or a stride as it is in the example. Comparing the symbol would add a guard."""
    hint = getattr(size.node, "hint", None) if isinstance(size, SYMBOLIC) else size
    return hint if isinstance(hint, int) else None


@lru_cache(maxsize=8192)
def _type_from(key: Any) -> ValueType:
    if isinstance(key, str):
        return OtherType(key)
    dtype, *rest = key
    if dtype is None:
        return TupleType(tuple(map(_type_from, rest)))
    shape, strides = rest
    return TensorType(short_dtype(str(dtype)), tuple(shape), dim_order_of(shape, strides))
