"""Whether two values differ by more than rounding, and by how much."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.copies import identical
from graphscope.execute.run import Result

_FLOAT32_TOLERANCE = 3e-5
_MASK = -1e4


@dataclass(frozen=True, slots=True)
class Difference:
    what: str
    """`output 0`, `buffer cache`."""
    close: bool
    error: float | None
    """The largest absolute difference; None where elements cannot be paired."""
    sqnr: float | None
    remark: str = ""
    """What happened, where there is no error to give."""
    noise: float = 0.0
    """The norm of the difference."""

    @property
    def as_rounding(self) -> str:
        return f"{self}, as rounding explains" if self.error else "the results are identical"

    def __str__(self) -> str:
        if self.error is None or self.sqnr is None:
            return f"{self.what} {self.remark}"
        return f"{self.what} differs by up to {self.error:.3g} (SQNR {self.sqnr:.1f} dB)"


def tolerance(epsilon: float) -> float:
    """The relative tolerance for a graph whose coarsest floating type has this epsilon."""
    return max(_FLOAT32_TOLERANCE, 4 * epsilon)


def close(expected: Any, actual: Any, relative: float) -> bool:
    old, new = pytree.tree_leaves(expected), pytree.tree_leaves(actual)
    return len(old) == len(new) and all(
        _leaf_close(a, b, relative) for a, b in zip(old, new, strict=True)
    )


def differences(expected: Result, actual: Result, relative: float) -> list[Difference]:
    """One for each output, write and untaken branch: those beyond rounding first, worst first."""
    found = [measure(what, old, new, relative) for what, old, new in _pairs(expected, actual)]
    return sorted(found, key=lambda d: (d.close, -math.inf if d.sqnr is None else d.sqnr))


def measure(what: str, expected: Any, actual: Any, relative: float) -> Difference:
    old, new = _numbers(expected), _numbers(actual)
    if old is None or new is None:
        if _leaf_close(expected, actual, relative):
            return Difference(what, True, 0.0, math.inf)
        remark = f"is another value ({type(actual).__name__}, was {type(expected).__name__})"
        return Difference(what, False, None, None, remark)
    if old.shape != new.shape:
        remark = f"has shape {list(new.shape)} instead of {list(old.shape)}"
        return Difference(what, False, None, None, remark)
    old, new = _wide(old), _wide(new)
    unequal = (old != new) & ~(old.isnan() & new.isnan())
    if not unequal.any():
        return Difference(what, True, 0.0, math.inf)
    noise = (old - new)[unequal]
    if lost := int((~noise.isfinite()).sum()):
        verb = "is no longer" if new[unequal].isfinite().all() else "has become"
        remark = f"{verb} NaN or infinite in {lost} of {old.numel()} elements"
        return Difference(what, False, None, None, remark)
    signal, norm = _norm(old[ordinary(old)]), _norm(noise)
    sqnr = 20 * (math.log10(signal) - math.log10(norm)) if signal else -math.inf
    within = _leaf_close(expected, actual, relative)
    return Difference(what, within, float(noise.abs().max()), sqnr, noise=norm)


def largest(value: Any) -> float:
    """The size of the largest float in `value`, masks and infinities aside."""
    sizes = [0.0]
    for leaf in filter(torch.is_tensor, pytree.tree_leaves(value)):
        if (x := _numbers(leaf)) is not None and x.is_floating_point() and x.numel() > 0:
            # A weight is too large to copy, and only rarely holds a mask.
            low, high = map(float, (x if x.itemsize > 1 else x.float()).aminmax())
            if not (0.9 * _MASK < low <= high < math.inf):
                low, high = map(float, _wide(x).where(ordinary(_wide(x)), 0).aminmax())
            sizes += [-low, high]
    return max(sizes)


def denormal_step(dtype: torch.dtype) -> float:
    """Near zero a float's precision is absolute: all values are multiples of this."""
    return torch.finfo(dtype).tiny * torch.finfo(dtype).eps if dtype.is_floating_point else 0.0


def _norm(values: torch.Tensor) -> float:
    # The squares of very small or very large doubles are out of range.
    scale = float(values.abs().max()) if values.numel() else 0.0
    return scale and scale * float((values / scale).norm())


def _pairs(expected: Result, actual: Result) -> Iterator[tuple[str, Any, Any]]:
    for position, (old, new) in enumerate(zip(expected.outputs, actual.outputs, strict=True)):
        yield "the output" if len(actual.outputs) == 1 else f"output {position}", old, new
    # A pass may rename a buffer, so writes without a namesake are paired in order.
    spare = [name for name in actual.writes if name not in expected.writes]
    for name, old in expected.writes.items():
        twin = name if name in actual.writes else spare.pop(0) if spare else None
        yield name, old, actual.writes[twin] if twin else expected.initial[name]
    for name in spare:
        yield name, actual.initial[name], actual.writes[name]
    if len(expected.untaken) == len(actual.untaken):
        for was, now in zip(expected.untaken, actual.untaken, strict=True):
            if was is not None and now is not None and len(was) == len(now):
                for old, new in zip(was, now, strict=True):
                    yield "the result of a branch that these inputs do not take", old, new


def _leaf_close(expected: Any, actual: Any, relative: float) -> bool:
    if expected is actual:
        return True
    old, new = _numbers(expected), _numbers(actual)
    if old is None or new is None:
        plain = str | torch.dtype | torch.device
        return isinstance(expected, plain) and isinstance(actual, plain) and expected == actual
    if old.shape != new.shape:
        return False
    if identical(old, new):
        return True
    if not (old.is_floating_point() or new.is_floating_point()):
        return torch.equal(old.long(), new.long())
    steps = 4 * denormal_step(old.dtype)
    old, new = _wide(old), _wide(new)
    # The rounding error of a sum follows the size of its terms, not of its result, so an element
    # near zero is judged by the size of those around it.
    usual = old[ordinary(old)]
    typical = _norm(usual) / math.sqrt(usual.numel() or 1)
    return torch.allclose(new, old, relative, relative * typical + steps, equal_nan=True)


def ordinary(values: torch.Tensor) -> torch.Tensor:
    """Leaves out infinities and attention masks, which would drown every other element."""
    finite = values.isfinite()
    lowest = float(values[finite].min()) if finite.any() else 0.0
    return finite & (values > 0.9 * lowest) if lowest < 0.9 * _MASK else finite


def _numbers(value: Any) -> torch.Tensor | None:
    if isinstance(value, bool | int | float):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    if not isinstance(value, torch.Tensor):
        return None
    # torchao's quantized weights are subclasses that implement few operators.
    if value.is_quantized or type(value).dequantize is not torch.Tensor.dequantize:
        return value.dequantize()
    value = value if value.layout == torch.strided else value.to_dense()
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


def _wide(values: torch.Tensor) -> torch.Tensor:
    return values.cpu().double()
