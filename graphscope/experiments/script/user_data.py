"""Tells which of the things that a lowering refers to are data, and so may be weights.

Where such a thing came from cannot be known, so all that could carry weights counts: every tensor,
array and buffer, and any list or text that is too long or too exact to have been typed.
"""

import array
import math
import pickle
from collections.abc import Iterator
from numbers import Number, Rational, Real
from typing import Any

import torch
from torch import nn

from graphscope.experiments.shrink.source import decoding, random_like

_MOST_TYPED_NUMBERS = 15
_MOST_TYPED_BYTES = 7
_MOST_TYPED_LETTERS = 200
_MOST_TYPED_DIGITS = 6

_BUFFERS = (torch.UntypedStorage, torch.TypedStorage, array.array)


def is_data(value: object) -> bool:
    if isinstance(value, Number):
        return False
    if hasattr(type(value), "__array__") or isinstance(value, _BUFFERS):
        return True
    if isinstance(value, str):
        return len(value) > _MOST_TYPED_LETTERS
    if isinstance(value, bytes | bytearray):
        is_text = value.isascii() and value.decode().isprintable()
        return len(value) > (_MOST_TYPED_LETTERS if is_text else _MOST_TYPED_BYTES)
    if not isinstance(value, list | tuple | set | frozenset):
        return False
    items = list(_flattened(value))
    if not all(isinstance(item, Number) for item in items):
        return False
    computed = [item for item in items if is_computed(item)]
    return len(items) > _MOST_TYPED_NUMBERS or len(computed) > 1


def is_computed(value: object) -> bool:
    """Whether it is a float with more digits than people type."""
    if not isinstance(value, Real) or isinstance(value, Rational) or not math.isfinite(value):
        return False
    return float(f"{value:.{_MOST_TYPED_DIGITS}g}") != float(value)


def _flattened(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _flattened(item)
    else:
        yield value


def embedded(value: Any) -> str:
    """An expression that gives this very data."""
    if type(value) is torch.Tensor:
        value = value.detach().clone()  # A view would bring the whole of its storage along.
    return f"pickle.loads({decoding(pickle.dumps(value))})"


def made_up(value: Any) -> str | None:
    """An expression for other data of the same type and size, or None if there is none."""
    try:
        return _made_up(value)
    except (TypeError, ValueError, RuntimeError):  # torch has no such tensor, as for a ragged list.
        return None


def _made_up(value: Any) -> str | None:
    if isinstance(value, nn.Parameter):
        return f"torch.nn.Parameter({random_like(value)}, requires_grad={value.requires_grad})"
    if isinstance(value, torch.Tensor):
        return random_like(value)
    if type(value).__module__ == "numpy":
        return f"{random_like(torch.from_numpy(value.copy()))}.numpy()"
    if type(value) in (list, tuple, set, frozenset):
        return f"{type(value).__name__}({random_like(torch.tensor(list(value)))}.tolist())"
    if type(value) in (bytes, bytearray):
        return f"{type(value).__name__}({len(value)})"
    if type(value) is str:
        return f"'0' * {len(value)}"
    return None
