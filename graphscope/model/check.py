"""The result of running, or inferring the types of, the graph that a step left."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Check:
    step: int
    kind: Literal["values", "runtime", "types"]
    outcome: Literal["same", "differs", "quantized", "not checked"]
    detail: str = ""
    """For `not checked` the reason; else what was seen."""
    nodes: tuple[str, ...] = ()
    """Paths in the step's `after`; for `values`, the first node that differs."""
    error: float | None = None
    """The largest absolute difference."""
    sqnr: float | None = None
    """In decibels."""
