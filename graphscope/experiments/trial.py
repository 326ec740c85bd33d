"""One recorded run of the user's lowering, on a copy of a program."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch.export import ExportedProgram

from graphscope.analysis.analysis import Analysis
from graphscope.capture.recorder import Recorder
from graphscope.experiments.program_copy import program_copy
from graphscope.verify import instruments

Lower: TypeAlias = Callable[[Any], object]
"""The user's lowering: a function of an ExportedProgram."""

_BYTES_WORTH_COLLECTING = 100_000_000


@dataclass(frozen=True, slots=True)
class Trial:
    analysis: Analysis
    error: Exception | None
    """What the lowering raised."""


def run_trial(lower: Lower, program: ExportedProgram, verify: bool) -> Trial:
    """`program` is left as it is, whatever `lower` does to its argument."""
    if _weight_bytes(program) > _BYTES_WORTH_COLLECTING:
        gc.collect()  # Graphs are cyclic, so the copies of earlier trials would pile up.
    twin = program_copy(program)
    recorder = Recorder(instruments(verify))
    try:
        with recorder:
            lower(twin)
    except Exception as error:  # noqa: BLE001 - the exception is the trial's result
        return Trial(Analysis(recorder.recording()), error)
    return Trial(Analysis(recorder.recording()), None)


def _weight_bytes(program: ExportedProgram) -> int:
    weights = (*program.state_dict.values(), *program.constants.values())
    tensors = [weight for weight in weights if isinstance(weight, torch.Tensor)]
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)
