"""The result of running, or inferring the types of, the graph that a step left."""

from dataclasses import dataclass
from typing import Literal

from graphscope.model.value_types import ValueType


@dataclass(frozen=True, slots=True)
class Check:
    step: int
    kind: Literal["values", "runtime", "types"]
    outcome: Literal["same", "differs", "quantized", "not checked"]
    detail: str = ""
    """For `not checked` the reason; else what was seen."""
    nodes: tuple[str, ...] = ()
    """Paths in the step's `after`.

    For `values`, the first node that differs; for `runtime`, the delegate's call, or nothing for a
    whole method; for `types`, the stale nodes, with a line of `detail` for each.
    """
    error: float | None = None
    """The largest absolute difference."""
    sqnr: float | None = None
    """In decibels."""
    secondary: bool = False
    """Another check settles it: it repeats an inner step's, or an outer step came out the same."""
    outputs: tuple[ValueType | None, ...] = ()
    """For `types`, the inferred type of each of the graph's outputs; None where unknown."""
    first: str | None = None
    """For `runtime`: the path of the first op that differs, or of the one that was refused."""
    refused: bool = False
    """For `runtime`: it differs in that it gave no result at all."""
