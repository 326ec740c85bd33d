"""One recorded run of the user's lowering, on a copy of a program."""

import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch.export import ExportedProgram

from graphscope.analysis.analysis import Analysis
from graphscope.capture.recorder import Recorder
from graphscope.experiments.program_copy import program_copy
from graphscope.experiments.rerun.keeper import Keeper
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.verify import instruments

Lower: TypeAlias = Callable[[Any], object]
"""The user's lowering: a function of an ExportedProgram."""

_BYTES_WORTH_COLLECTING = 100_000_000


@dataclass(frozen=True, slots=True)
class Trial:
    analysis: Analysis
    error: Exception | None
    """What the lowering raised."""
    kept: Mapping[int, KeptStep] = field(default_factory=dict)
    """By index."""


def run_trial(
    lower: Lower, program: ExportedProgram, verify: bool, keep: str | None = None
) -> Trial:
    """`program` is left as it is, whatever `lower` does to its argument. `keep` names a step."""
    if _weight_bytes(program) > _BYTES_WORTH_COLLECTING:
        gc.collect()  # Graphs are cyclic, so the copies of earlier trials would pile up.
    twin = program_copy(program)
    chosen = instruments(verify or keep is not None)
    kept: Mapping[int, KeptStep] = {}
    if keep is not None:
        keeper = Keeper({keep}, chosen)
        chosen, kept = [*chosen, keeper], keeper.steps
    recorder = Recorder(chosen)
    try:
        with recorder:
            lower(twin)
    except Exception as error:  # noqa: BLE001 - the exception is the trial's result
        return Trial(Analysis(recorder.recording()), error, kept)
    return Trial(Analysis(recorder.recording()), None, kept)


def _weight_bytes(program: ExportedProgram) -> int:
    weights = (*program.state_dict.values(), *program.constants.values())
    tensors = [weight for weight in weights if isinstance(weight, torch.Tensor)]
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)
