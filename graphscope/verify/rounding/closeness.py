"""Whether two values differ by more than rounding, and by how much.

Tensors are widened to float64 a block at a time, so that a comparison needs little memory.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.copies import identical
from graphscope.execute.precision import flowing_epsilons, output_epsilons
from graphscope.execute.run import RunResult

_FLOAT32_TOLERANCE = 3e-5
_MASK = -1e4
"""An attention mask is at least this far below zero."""
_BLOCK_ELEMENTS = 1 << 17


@dataclass(frozen=True, slots=True)
class ValueDifference:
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

    @property
    def predicate(self) -> str:
        if self.error is None or self.sqnr is None:
            return self.remark
        return f"differs by up to {self.error:.3g} (SQNR {self.sqnr:.1f} dB)"

    def __str__(self) -> str:
        return f"{self.what} {self.predicate}"


@dataclass(frozen=True, slots=True)
class _Signal:
    """The size of a tensor's ordinary elements."""

    norm: float
    count: int

    @property
    def rms(self) -> float:
        return self.norm / math.sqrt(self.count) if self.count else 0.0


def tolerance(epsilon: float) -> float:
    """The relative tolerance for a graph whose coarsest floating type has this epsilon."""
    return max(_FLOAT32_TOLERANCE, 4 * epsilon)


@dataclass(frozen=True, slots=True)
class Tolerances:
    """The relative ones of a run's results."""

    whole: float
    outputs: tuple[float, ...] = ()
    """Those of the outputs, if some are finer."""


def tolerances(ran: RunResult, at_least: float = 0.0) -> Tolerances:
    """Each output has that of the coarsest type that flows into it."""
    whole = max(at_least, tolerance(ran.epsilon))
    if not ran.own_epsilons:
        return Tolerances(whole)
    epsilons = output_epsilons(ran.graph, flowing_epsilons(ran.graph, ran.own_epsilons))
    if len(epsilons) != len(ran.outputs):
        return Tolerances(whole)
    outputs = (min(whole, max(at_least, tolerance(epsilon))) for epsilon in epsilons)
    return Tolerances(whole, tuple(outputs))


def node_tolerances(ran: RunResult) -> dict[str, float]:
    """Likewise by the name of a node. One that is missing has the tolerance of the whole run."""
    if not ran.own_epsilons:
        return {}
    pairs = zip(ran.graph.ops, flowing_epsilons(ran.graph, ran.own_epsilons), strict=True)
    found = {op.name: tolerance(min(epsilon, ran.epsilon)) for op, epsilon in pairs}
    # The output node holds all results, and a coarse one must not cover for the others.
    allowed = tolerances(ran)
    return found | {ran.graph.output.name: min(allowed.outputs, default=allowed.whole)}


def close(expected: Any, actual: Any, relative: float) -> bool:
    old, new = pytree.tree_leaves(expected), pytree.tree_leaves(actual)
    if len(old) != len(new):
        return False
    return all(_leaf_close(a, b, relative) for a, b in zip(old, new, strict=True))


def differences(
    expected: RunResult, actual: RunResult, relative: Tolerances | float
) -> list[ValueDifference]:
    """One for each output, write and untaken branch: those beyond rounding first, worst first."""
    allowed = relative if isinstance(relative, Tolerances) else Tolerances(relative)
    # The outputs come first.
    limits = chain(allowed.outputs, repeat(allowed.whole))
    pairs = zip(_pairs(expected, actual), limits, strict=False)
    found = [measure(what, old, new, limit) for (what, old, new), limit in pairs]
    return sorted(found, key=gravity)


def output_phrase(position: int, count: int) -> str:
    return "the output" if count == 1 else f"output {position}"


def gravity(difference: ValueDifference) -> tuple[bool, float]:
    """A key that sorts the worst first."""
    return difference.close, -math.inf if difference.sqnr is None else difference.sqnr


def furthest(what: str, expected: Any, actual: Any, relative: float) -> ValueDifference:
    """As `measure`, for values that may hold several tensors."""
    old, new = pytree.tree_leaves(expected), pytree.tree_leaves(actual)
    if not old or len(old) != len(new):
        return measure(what, expected, actual, relative)
    return min((measure(what, a, b, relative) for a, b in zip(old, new, strict=True)), key=gravity)


def measure(what: str, expected: Any, actual: Any, relative: float) -> ValueDifference:
    no_difference = ValueDifference(what, True, 0.0, math.inf)
    old, new = as_numbers(expected), as_numbers(actual)
    if old is None or new is None:
        if _leaf_close(expected, actual, relative):
            return no_difference
        remark = f"is another value ({type(actual).__name__}, was {type(expected).__name__})"
        return ValueDifference(what, False, None, None, remark)
    if old.shape != new.shape:
        remark = f"has shape {list(new.shape)} instead of {list(old.shape)}"
        return ValueDifference(what, False, None, None, remark)
    if identical(old, new):
        return no_difference

    noise = largest_error = 0.0
    not_finite = 0
    became_not_finite = False
    for old_block, new_block in _block_pairs(old, new):
        unequal = (old_block != new_block) & ~(old_block.isnan() & new_block.isnan())
        if not unequal.any():
            continue
        errors = (old_block - new_block)[unequal]
        not_finite += int((~errors.isfinite()).sum())
        became_not_finite |= not new_block[unequal].isfinite().all()
        noise = math.hypot(noise, _norm(errors))
        largest_error = max(largest_error, float(errors.abs().max()))
    if not_finite:
        verb = "has become" if became_not_finite else "is no longer"
        remark = f"{verb} NaN or infinite in {not_finite} of {old.numel()} elements"
        return ValueDifference(what, False, None, None, remark)
    if noise == 0:
        return no_difference
    signal = _signal(old).norm
    sqnr = 20 * (math.log10(signal) - math.log10(noise)) if signal else -math.inf
    is_close = _tensors_close(old, new, relative)
    return ValueDifference(what, is_close, largest_error, sqnr, noise=noise)


def largest(value: Any) -> float:
    """The size of the largest float in `value`, masks and infinities aside."""
    size = 0.0
    for leaf in pytree.tree_leaves(value):
        tensor = as_numbers(leaf) if torch.is_tensor(leaf) else None
        if tensor is not None and tensor.is_floating_point() and tensor.numel() > 0:
            size = max(size, _largest_ordinary(tensor))
    return size


def _largest_ordinary(values: torch.Tensor) -> float:
    # A weight is large and rarely holds a mask, so one pass without widening is tried first.
    if values.itemsize > 1:
        low, high = map(float, values.aminmax())
        if 0.9 * _MASK < low <= high < math.inf:
            return max(-low, high)
    return max(_largest_size(block) for block in _ordinary_blocks(values))


def ordinary(values: torch.Tensor) -> torch.Tensor:
    """Which elements are neither infinite nor a mask, which would drown every other element."""
    return values.isfinite() & (values > _mask_limit(values))


def denormal_step(dtype: torch.dtype) -> float:
    """Near zero a float's precision is absolute: all values are multiples of this."""
    if not dtype.is_floating_point:
        return 0.0
    return torch.finfo(dtype).tiny * torch.finfo(dtype).eps


def _pairs(expected: RunResult, actual: RunResult) -> Iterator[tuple[str, Any, Any]]:
    """What to compare: a phrase that names it, the expected value and the actual one."""
    for position, (old, new) in enumerate(zip(expected.outputs, actual.outputs, strict=True)):
        yield output_phrase(position, len(actual.outputs)), old, new
    yield from _write_pairs(expected, actual)
    if len(expected.untaken) != len(actual.untaken):
        return
    for old_branch, new_branch in zip(expected.untaken, actual.untaken, strict=True):
        if old_branch is None or new_branch is None or len(old_branch) != len(new_branch):
            continue
        for old, new in zip(old_branch, new_branch, strict=True):
            yield "the result of a branch that these inputs do not take", old, new


def _write_pairs(expected: RunResult, actual: RunResult) -> Iterator[tuple[str, Any, Any]]:
    # A pass may rename a buffer, so writes without a namesake are paired in order.
    unpaired = [name for name in actual.writes if name not in expected.writes]
    for name, write in expected.writes.items():
        if name in actual.writes:
            yield name, write.after, actual.writes[name].after
        elif unpaired:
            yield name, write.after, actual.writes[unpaired.pop(0)].after
        else:
            yield name, write.after, write.before
    for name in unpaired:
        yield name, actual.writes[name].before, actual.writes[name].after


def _leaf_close(expected: Any, actual: Any, relative: float) -> bool:
    if expected is actual:
        return True
    old, new = as_numbers(expected), as_numbers(actual)
    if old is None or new is None:
        plain = str | torch.dtype | torch.device
        return isinstance(expected, plain) and isinstance(actual, plain) and expected == actual
    if old.shape != new.shape:
        return False
    return identical(old, new) or _tensors_close(old, new, relative)


def _tensors_close(old: torch.Tensor, new: torch.Tensor, relative: float) -> bool:
    if not old.is_floating_point() and not new.is_floating_point():
        return all(torch.equal(a, b) for a, b in _block_pairs(old, new, torch.int64))
    # The rounding error of a sum follows the size of its terms, not of its result, so an element
    # near zero is judged by the size of those around it.
    absolute = relative * _signal(old).rms + 4 * denormal_step(old.dtype)
    return all(
        torch.allclose(new_block, old_block, relative, absolute, equal_nan=True)
        for old_block, new_block in _block_pairs(old, new)
    )


def _signal(values: torch.Tensor) -> _Signal:
    norm, count = 0.0, 0
    for block in _ordinary_blocks(values):
        norm = math.hypot(norm, _norm(block))
        count += block.numel()
    return _Signal(norm, count)


def _ordinary_blocks(values: torch.Tensor) -> Iterator[torch.Tensor]:
    limit = _mask_limit(values)
    for block in _blocks(values):
        yield block[block.isfinite() & (block > limit)]


def _mask_limit(values: torch.Tensor) -> float:
    """The elements up to this are a mask: those near the lowest, if that is as low as a mask."""
    lowest = 0.0
    for block in _blocks(values):
        lowest = min(lowest, float(block.nan_to_num(0.0, 0.0, 0.0).min()))
    return 0.9 * lowest if lowest < 0.9 * _MASK else -math.inf


def _norm(values: torch.Tensor) -> float:
    # The squares of very small or very large doubles are out of range.
    scale = _largest_size(values)
    return scale * float((values / scale).norm()) if scale else 0.0


def _largest_size(values: torch.Tensor) -> float:
    return float(values.abs().max()) if values.numel() else 0.0


def _blocks(values: torch.Tensor, dtype: torch.dtype = torch.float64) -> Iterator[torch.Tensor]:
    flat = values.reshape(-1)
    for start in range(0, len(flat), _BLOCK_ELEMENTS):
        yield flat[start : start + _BLOCK_ELEMENTS].cpu().to(dtype)


def _block_pairs(
    old: torch.Tensor, new: torch.Tensor, dtype: torch.dtype = torch.float64
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    return zip(_blocks(old, dtype), _blocks(new, dtype), strict=True)


def as_numbers(value: Any) -> torch.Tensor | None:
    """A number or any kind of tensor, as a dense tensor of real numbers."""
    if isinstance(value, float):
        return torch.tensor(value, dtype=torch.float64)
    if isinstance(value, int):
        return torch.tensor(value)
    if not isinstance(value, torch.Tensor):
        return None
    # torchao's quantized weights are subclasses that implement few operators.
    if value.is_quantized or type(value).dequantize is not torch.Tensor.dequantize:
        return value.dequantize()
    if value.layout != torch.strided:
        value = value.to_dense()
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
