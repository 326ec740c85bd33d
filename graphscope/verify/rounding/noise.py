"""Measures how far rounding alone can move a graph's results, by adding some."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from graphscope.execute import operators
from graphscope.execute.interpreter import writes_in_place
from graphscope.execute.run import RunResult, run
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.rounding.closeness import ValueDifference, denormal_step, differences

_DITHERED_SHARE = 0.25
_MARGIN_DB = 10.0
_TRIALS = 3


def is_quantized(graph: RunnableGraph) -> bool:
    return any(operators.quantizes(op.target) for op in graph.by_path.values() if op.reads)


def beyond_rounding(
    exact: RunResult, found: Sequence[ValueDifference], *, cancels: bool = False
) -> ValueDifference | None:
    """The first difference from `exact` that is clearly larger than what rounding does to it.

    `cancels`: the difference may come from the last bits of terms that cancel.
    """
    allowed_noise: dict[str, float] = defaultdict(float)
    for seed in range(_TRIALS):
        for shaken in differences(exact, _noisy_run(exact, seed), 0.0):
            if shaken.sqnr is not None:
                noise = shaken.noise * 10 ** (_margin(shaken.sqnr, cancels) / 20)
                allowed_noise[shaken.what] = max(allowed_noise[shaken.what], noise)
    for difference in found:
        if difference.close:
            continue
        if difference.sqnr is None or difference.noise > allowed_noise[difference.what]:
            return difference
    return None


def _margin(rounding_sqnr: float, cancels: bool) -> float:
    """In decibels. Where rounding alone is loud, the full margin would let any result pass."""
    if cancels:
        return _MARGIN_DB
    return min(_MARGIN_DB, max(rounding_sqnr / 2, _MARGIN_DB / 4))


def _noisy_run(exact: RunResult, seed: int) -> RunResult:
    """Moves each float by about its last bit, and some quantized values by one step."""
    generator = torch.Generator().manual_seed(seed)
    in_place = writes_in_place(exact.graph)

    def shake(path: str, op: Op, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        if in_place and value._is_view():
            return value
        if op.kind == "weight" and op.target.borrowed:  # To shake it would be to copy it.
            return value
        draw = (torch.rand(value.shape, generator=generator) * 2 - 1).to(value.device)
        if value.is_floating_point():
            return _shaken_floats(value, draw)
        # Arm rescales to 16 bits with a shorter multiplier than the emulation has.
        is_coarse = value.dtype == torch.int16 and operators.is_fixed_point(op.target)
        if is_coarse or operators.gives_quantized(op.target):
            return _shaken_integers(value, draw)
        return value

    return run(exact.graph, exact.inputs, shake)


def _shaken_floats(value: torch.Tensor, draw: torch.Tensor) -> torch.Tensor:
    wide = value.double()
    last_bit = (wide.abs() * torch.finfo(value.dtype).eps).clamp(min=denormal_step(value.dtype))
    return torch.where(wide.isfinite(), wide + draw * last_bit * wide.sign(), wide)


def _shaken_integers(value: torch.Tensor, draw: torch.Tensor) -> torch.Tensor:
    steps = torch.where(draw.abs() < _DITHERED_SHARE, draw.sign(), 0).long()
    limits = torch.iinfo(value.dtype)
    return (value.long() + steps).clamp(limits.min, limits.max)
