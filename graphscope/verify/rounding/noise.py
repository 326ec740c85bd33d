"""Measures how far rounding alone can move a graph's results, by adding some."""

from collections.abc import Sequence
from typing import Any

import torch

from graphscope.execute import operators
from graphscope.execute.run import Result, run, writes_in_place
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.rounding.closeness import Difference, denormal_step, differences

_DITHERED_SHARE = 0.25
_MARGIN_DB = 10.0
_TRIALS = 3


def is_quantized(graph: RunnableGraph) -> bool:
    return any(operators.quantizes(op.target) for _, _, op in graph.walk() if op.reads)


def beyond_rounding(
    exact: Result, found: Sequence[Difference], *, cancels: bool = False
) -> Difference | None:
    """The first difference from `exact` that is clearly larger than what rounding does to it.

    `cancels`: the difference may come from the last bits of terms that cancel.
    """
    allowed: dict[str, float] = {}
    for seed in range(_TRIALS):
        for each in differences(exact, _noisy_run(exact, seed), 0.0):
            if each.sqnr is not None:
                # Where rounding alone is loud, the full margin would let any result pass.
                margin = min(_MARGIN_DB, max(each.sqnr / 2, _MARGIN_DB / (1 if cancels else 4)))
                allowed[each.what] = max(
                    each.noise * 10 ** (margin / 20), allowed.get(each.what, 0)
                )
    beyond = (each for each in found if not each.close)
    return next((d for d in beyond if d.sqnr is None or d.noise > allowed.get(d.what, 0)), None)


def _noisy_run(exact: Result, seed: int) -> Result:
    """Moves each float by about its last bit, and some quantized values by one step."""
    generator = torch.Generator().manual_seed(seed)
    in_place = writes_in_place(exact.graph)

    def shake(path: str, op: Op, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        # To shake a borrowed weight would be to copy it.
        if (in_place and value._is_view()) or (op.kind == "weight" and op.target.sums is not None):
            return value
        draw = (torch.rand(value.shape, generator=generator) * 2 - 1).to(value.device)
        # Arm rescales to 16 bits with a shorter multiplier than the emulation has.
        coarse = value.dtype == torch.int16 and operators.is_fixed_point(op.target)
        if coarse or (operators.gives_quantized(op.target) and not value.is_floating_point()):
            limits = torch.iinfo(value.dtype)
            steps = (draw.sign() * (draw.abs() < _DITHERED_SHARE)).long()
            return (value.long() + steps).clamp(limits.min, limits.max)
        if not value.is_floating_point():
            return value
        wide = value.double()
        bit = (wide.abs() * torch.finfo(value.dtype).eps).clamp(min=denormal_step(value.dtype))
        return torch.where(wide.isfinite(), wide + draw * bit * wide.sign(), wide)

    return run(exact.graph, exact.inputs, shake)
