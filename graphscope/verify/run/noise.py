"""Measures how far rounding alone can move a graph's results, by adding some."""

from typing import Any

import torch

from graphscope.verify.run import operators
from graphscope.verify.run.closeness import differences
from graphscope.verify.run.inputs import Inputs
from graphscope.verify.run.run import Result, run, writes_in_place
from graphscope.verify.run.runnable import Op, Program

_DITHERED_SHARE = 0.25
_MARGIN_DB = 10.0
_TRIALS = 3


def is_quantized(program: Program) -> bool:
    return any(operators.quantizes(op.target) for _, _, op in program.walk() if op.reads)


def rounding_floor(program: Program, inputs: Inputs, exact: Result) -> dict[str, float]:
    """For each result, the SQNR above which a difference may be nothing but rounding."""
    floors: dict[str, float] = {}
    for seed in range(_TRIALS):
        for found in differences(exact, _noisy_run(program, inputs, seed), 0.0):
            if found.sqnr is not None:
                # Where rounding alone is loud, the full margin would let any result pass.
                floor = found.sqnr - min(_MARGIN_DB, max(found.sqnr / 2, _MARGIN_DB / 4))
                floors[found.what] = min(floor, floors.get(found.what, floor))
    return floors


def _noisy_run(program: Program, inputs: Inputs, seed: int) -> Result:
    """Moves each computed float by about its last bit, and some quantized values by one step."""
    generator = torch.Generator().manual_seed(seed)
    in_place = writes_in_place(program)

    def shake(path: str, op: Op, value: Any) -> Any:
        if not (op.reads and isinstance(value, torch.Tensor)) or value.layout != torch.strided:
            return value
        if in_place and (value._is_view() or 0 in value.stride()):
            return value
        draw = (torch.rand(value.shape, generator=generator) * 2 - 1).to(value.device)
        if operators.gives_quantized(op.target) and not value.is_floating_point():
            limits = torch.iinfo(value.dtype)
            steps = (draw.sign() * (draw.abs() < _DITHERED_SHARE)).long()
            shaken = (value.long() + steps).clamp(limits.min, limits.max)
        elif value.is_floating_point():
            shaken = value.double() * (1 + draw.double() * torch.finfo(value.dtype).eps)
        else:
            return value
        return (value if in_place else torch.empty_like(value)).copy_(shaken)

    return run(program, inputs, shake)
