"""Expressions for random tensors that can stand in for the user's, and give none of them away.

An expression tells the type, the sign and the power of ten of a tensor, and the range of integers.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from graphscope.execute.copies import identical
from graphscope.execute.isolation import isolated

_MAX_INT64 = 2**63 - 1
_TELL_NOTHING = (0.0, 1.0, -1.0, math.inf, -math.inf)


def stand_ins(tensors: Mapping[str, torch.Tensor]) -> Iterator[dict[str, str]]:
    """Yields ways to make up all of `tensors`, the plainest first."""
    ways: list[Callable[[torch.Tensor], str]] = [_plain, _scaled, _with_special_values]
    if twins := _with_a_twin(list(tensors.values())):
        ways.append(lambda tensor: _ramp(tensor) if id(tensor) in twins else _plain(tensor))
    given = []
    for way in ways:
        expressions = {name: _like(tensor, way) for name, tensor in tensors.items()}
        if expressions not in given:
            given.append(expressions)
            yield expressions


def evaluated(expressions: Mapping[str, str]) -> dict[str, Any]:
    """What they give in this order after `torch.manual_seed(0)`. The random state is put back."""
    with isolated(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return {name: eval(text, {"torch": torch}) for name, text in expressions.items()}


def _like(tensor: torch.Tensor, floats: Callable[[torch.Tensor], str]) -> str:
    """`floats` gives an expression for floats of a tensor's shape."""
    if tensor.dtype == torch.bool:
        text = f"torch.rand({_sizes(tensor)}) > 0.5"
    elif tensor.is_floating_point() or tensor.is_complex():
        text = floats(tensor)
        if tensor.dtype != torch.float32:
            text = f"{_bracketed(text)}.to({tensor.dtype})"
    else:
        text = _integers(tensor)
    order = tensor.dim_order()
    if order == (0, 2, 3, 1):
        text = f"{_bracketed(text)}.to(memory_format=torch.channels_last)"
    elif order != tuple(range(tensor.dim())):
        empty = f"torch.empty_permuted({tuple(tensor.shape)}, {order}, dtype={tensor.dtype})"
        text = f"{empty}.copy_({text})"
    if not tensor.is_cpu:
        text = f"{_bracketed(text)}.to({str(tensor.device)!r})"
    return text


def _integers(tensor: torch.Tensor) -> str:
    """They keep their range, since they may be indices."""
    wide = tensor.long()
    low, high = (int(wide.min()), int(wide.max())) if wide.numel() else (0, 0)
    dtype = "" if tensor.dtype == torch.int64 else f", dtype={tensor.dtype}"
    return f"torch.randint({low}, {min(high + 1, _MAX_INT64)}, {tuple(tensor.shape)}{dtype})"


def _plain(tensor: torch.Tensor) -> str:
    """A sign is kept, for a root, a logarithm or a divisor."""
    values = _as_floats(tensor)
    if bool((values > 0).all()):
        return f"torch.rand({_sizes(tensor)}) + 0.5"
    if bool((values < 0).all()):
        return f"torch.rand({_sizes(tensor)}) - 1.5"
    if bool((values >= 0).all()):
        return f"torch.rand({_sizes(tensor)})"
    return f"torch.randn({_sizes(tensor)})"


def _scaled(tensor: torch.Tensor) -> str:
    values = _as_floats(tensor)
    sizes = values[values.isfinite()].abs()
    largest = float(sizes.max()) if sizes.numel() else 0.0
    if largest == 0:
        return _plain(tensor)
    exponent = math.ceil(math.log10(largest))
    if exponent == 0 or 10.0**exponent * 10 > torch.finfo(tensor.dtype).max:
        return _plain(tensor)
    return f"{_bracketed(_plain(tensor))} * 1e{exponent}"


def _with_special_values(tensor: torch.Tensor) -> str:
    """It has the zeros, ones, infinities and NaNs that the tensor has."""
    values = _as_floats(tensor)
    text = _scaled(tensor)
    for special in (*_TELL_NOTHING, math.nan):
        places = values.isnan() if math.isnan(special) else values == special
        number = repr(special) if math.isfinite(special) else f"float({str(special)!r})"
        if bool(places.all()):
            return f"torch.full({tuple(tensor.shape)}, {number})"
        if bool(places.any()):
            text = f"{_bracketed(text)}.masked_fill(torch.rand({_sizes(tensor)}) < 0.4, {number})"
    return text


def _ramp(tensor: torch.Tensor) -> str:
    """It is the same for all tensors of a shape."""
    return f"torch.linspace(0.5, 1.5, {tensor.numel()}).reshape({_sizes(tensor)})"


def _with_a_twin(tensors: list[torch.Tensor]) -> set[int]:
    """The ids of those that equal another one."""
    ids = set()
    for position, tensor in enumerate(tensors):
        for other in tensors[:position]:
            if identical(tensor, other):
                ids |= {id(tensor), id(other)}
    return ids


def _as_floats(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().real.double()


def _sizes(tensor: torch.Tensor) -> str:
    return ", ".join(map(str, tensor.shape)) or "()"


def _bracketed(text: str) -> str:
    ends_with_an_operand = not text.endswith(")")
    return f"({text})" if ends_with_an_operand else text
