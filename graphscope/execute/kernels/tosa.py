"""The operators of the TOSA specification in PyTorch. Arm's dialect gives them no CPU kernel.

Images are NHWC. Integer sums are done in float64, which holds them exactly. Arm keeps some zero
points in meta: a kernel's `zero_points` are those of its first two inputs, and then its output's.
TOSA's int48, which Arm's graphs state as int32, is an int64 here.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Ints = list[int]

_INT48 = torch.int64
_LONGEST_SHIFT = 62


def _centred(x: Tensor, zero: int) -> Tensor:
    return x.float() if x.is_floating_point() else x.double() - zero


def _summed(result: Tensor, given: Tensor) -> Tensor:
    """In the type in which TOSA sums products of `given`."""
    if given.is_floating_point():
        return result.to(given.dtype)
    return result.to(_INT48 if given.dtype == torch.int16 else torch.int32)


def _padded(x: Tensor, pad: Ints, value: float = 0.0) -> Tensor:
    """As NCHW."""
    top, bottom, left, right = pad
    return functional.pad(x.permute(0, 3, 1, 2), (left, right, top, bottom), value=value)


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Ints,
    pad: Ints,
    dilation: Ints,
    *,
    zero_points: Ints,
) -> Tensor:
    """`weight` is OHWI."""
    image = _padded(_centred(x, zero_points[0]), pad)
    kernel = _centred(weight, zero_points[1])
    groups = x.shape[3] // weight.shape[3]
    result = torch.conv2d(image, kernel.permute(0, 3, 1, 2), None, stride, 0, dilation, groups)
    return _summed(result.permute(0, 2, 3, 1) + bias, x)


def _depthwise(x: Tensor, weight: Tensor, *others: Any, zero_points: Ints) -> Tensor:
    """`weight` is height, width, channel and multiplier."""
    return _conv(
        x, weight.flatten(2).permute(2, 0, 1).unsqueeze(3), *others, zero_points=zero_points
    )


def _matmul(a: Tensor, b: Tensor, *, zero_points: Ints) -> Tensor:
    return _summed(_centred(a, zero_points[0]) @ _centred(b, zero_points[1]), a)


def _negate(x: Tensor, *, zero_points: Ints) -> Tensor:
    if x.is_floating_point():
        return -x
    return _saturated(zero_points[0] - x.long() + zero_points[-1], x.dtype)


def _saturated(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)


def _fixed_point(scale: float, bits: int) -> tuple[int, int]:
    """A multiplier of so many bits, and the shift to the right that follows it."""
    fraction, exponent = math.frexp(scale)
    multiplier, shift = round(fraction * 2**bits), bits - exponent
    if multiplier == 2**bits:
        multiplier, shift = multiplier // 2, shift - 1
    if shift > _LONGEST_SHIFT:
        return multiplier >> (shift - _LONGEST_SHIFT), _LONGEST_SHIFT
    return multiplier, shift


def _rescale(
    x: Tensor, dtype: torch.dtype, scale: Sequence[float], in_zp: int, out_zp: int,
    input_unsigned: bool = False, output_unsigned: bool = False,
) -> Tensor:  # fmt: skip
    """An int48 gets a shorter multiplier, so that their product fits into 64 bits."""
    bits = 15 if x.dtype == _INT48 else 31
    multiplier, shift = torch.tensor([_fixed_point(factor, bits) for factor in scale]).unbind(1)
    wide = x.long() % 2 ** (8 * x.itemsize) if input_unsigned else x.long()
    result = (((wide - in_zp) * multiplier + (1 << (shift - 1))) >> shift) + out_zp
    if output_unsigned:
        dtype = torch.uint8 if dtype.itemsize == 1 else torch.uint16
    return _saturated(result.reshape(x.shape), dtype)


def _avg_pool(
    x: Tensor, in_zp: Tensor, out_zp: Tensor, kernel: Ints, stride: Ints, pad: Ints, _: Any
) -> Tensor:
    """The padding does not count."""
    image = _centred(x, int(in_zp))

    def window_sums(values: Tensor) -> Tensor:
        return functional.avg_pool2d(_padded(values, pad), kernel, stride, divisor_override=1)

    mean = (window_sums(image) / window_sums(torch.ones_like(image))).permute(0, 2, 3, 1)
    if x.is_floating_point():
        return mean.to(x.dtype)
    return _saturated(mean.sign() * (mean.abs() + 0.5).floor() + out_zp, x.dtype)


def _max_pool(x: Tensor, kernel: Ints, stride: Ints, pad: Ints, nan_mode: str = "") -> Tensor:
    pooled = torch.max_pool2d(_padded(x.double(), pad, -math.inf), kernel, stride)
    return pooled.permute(0, 2, 3, 1).to(x.dtype)


def _table(x: Tensor, table: Tensor) -> Tensor:
    if x.dtype == torch.int8:
        return table[x.long() + 128]
    index, fraction = (x.long() + 32768) >> 7, x.int() & 127
    base = table[index].int()
    return (base << 7) + (table[index + 1].int() - base) * fraction


def _resize(x: Tensor, scale: Ints, offset: Ints, border: Ints, *, resize_mode: str) -> Tensor:
    """The height is resized, and then the width. Each scale is a numerator and a denominator."""
    result = x
    for number, axis in enumerate((1, 2)):
        numerator, denominator = scale[2 * number : 2 * number + 2]
        last = x.shape[axis] - 1
        count = (last * numerator - offset[number] + border[number]) // denominator + 1
        places = torch.arange(count) * denominator + offset[number]
        low, rest = places // numerator, places % numerator
        if resize_mode != "bilinear":
            nearest = low + (2 * rest >= numerator)
            result = result.index_select(axis, nearest.clamp(0, last))
            continue
        below = result.index_select(axis, low.clamp(0, last)).double()
        above = result.index_select(axis, (low + 1).clamp(0, last)).double()
        share = rest.view(-1, 1, 1) if axis == 1 else rest.view(-1, 1)
        result = below * (numerator - share) + above * share
        if x.is_floating_point():
            result = result / numerator
    return _summed(result, x) if resize_mode == "bilinear" else result


def _mul(a: Tensor, b: Tensor, *, shift: int = 0) -> Tensor:
    if a.is_floating_point():
        return a * b
    return ((a.long() * b.long() + (1 << shift >> 1)) >> shift).int()


def _shift_right(a: Tensor, b: Tensor, *, round: bool = False) -> Tensor:
    half = (1 << b.long()) >> 1 if round else 0
    return ((a.long() + half) >> b).to(a.dtype)


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    rounds = x.is_floating_point() and not dtype.is_floating_point and dtype != torch.bool
    return _saturated(x.double().round(), dtype) if rounds else x.to(dtype)


def _as_in_torch(
    function: Callable[..., Tensor], *args: Any, nan_mode: str = "", **kwargs: Any
) -> Tensor:
    return function(*args, **kwargs)


def _reduced(
    function: Callable[..., Tensor], x: Tensor, *, axis: int, nan_mode: str = ""
) -> Tensor:
    return function(x, axis, keepdim=True).to(x.dtype)


def _pad(x: Tensor, padding: Ints, *, value: float) -> Tensor:
    pairs = reversed(list(zip(padding[::2], padding[1::2], strict=True)))
    return functional.pad(x, [size for pair in pairs for size in pair], value=value)


def _slice(x: Tensor, start: Ints, size: Ints) -> Tensor:
    return x[tuple(slice(first, first + count) for first, count in zip(start, size, strict=True))]


_AS_IN_TORCH = (
    "abs", "add", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "ceil", "clamp", "cos",
    "erf", "exp", "floor", "greater", "greater_equal", "log", "logical_and", "logical_not",
    "logical_or", "logical_xor", "maximum", "minimum", "pow", "reciprocal", "reshape", "rsqrt",
    "sigmoid", "sin", "sub", "tanh", "tile",
)  # fmt: skip
_REDUCTIONS = {
    "ALL": "all",
    "ANY": "any",
    "MAX": "amax",
    "MIN": "amin",
    "PRODUCT": "prod",
    "SUM": "sum",
}

APPROXIMATIONS = {"TABLE": torch.int16}
"""On a first input of that type, these ops only approximate the function that they stand for."""

KERNELS: dict[str, Callable[..., Any]] = {
    **{name.upper(): partial(_as_in_torch, getattr(torch, name)) for name in _AS_IN_TORCH},
    **{
        f"REDUCE_{name}": partial(_reduced, getattr(torch, own))
        for name, own in _REDUCTIONS.items()
    },
    "ARGMAX": lambda x, axis, nan_mode="": x.argmax(axis).int(),
    "ARITHMETIC_RIGHT_SHIFT": _shift_right,
    "AVG_POOL2D": _avg_pool,
    "CAST": _cast,
    "CONCAT": lambda tensors, axis: torch.cat(tensors, axis),
    "CONST_SHAPE": list,
    "CONV2D": _conv,
    "DEPTHWISE_CONV2D": _depthwise,
    "EQUAL": torch.eq,
    "GATHER": lambda values, indices: values.take_along_dim(indices.long().unsqueeze(2), 1),
    "IDENTITY": torch.clone,
    "INTDIV": partial(torch.div, rounding_mode="trunc"),
    "LOGICAL_LEFT_SHIFT": torch.bitwise_left_shift,
    "MATMUL": _matmul,
    "MAX_POOL2D": _max_pool,
    "MUL": _mul,
    "NEGATE": _negate,
    "PAD": _pad,
    "RESCALE": _rescale,
    "RESIZE": _resize,
    "REVERSE": lambda x, axis: x.flip(axis),
    "SLICE": _slice,
    "TABLE": _table,
    "TRANSPOSE": torch.permute,
}
