"""The figures that can fail a check, each with its margin. Time is not among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from graphscope.analysis.budgets.causes import LEFT_OUT, LIVE, NOISE, SPLITS, STORED, Cause
from graphscope.analysis.budgets.readings import (
    Reading,
    read_bytes,
    read_delegates,
    read_example_sqnr,
    read_ops_outside,
    read_ram,
    read_sqnr,
)
from graphscope.analysis.budgets.units import COUNT, DECIBELS, SIZE, Unit
from graphscope.analysis.figures import MethodFacts

_SIZE_PERCENT = 1
_MARGIN_DB = 1
_ROUNDING_DB = 80
"""Above this, an SQNR tells only how floats were rounded, which varies with the machine."""
MARGINS = (
    f"A figure is worse than the baseline's with over {_SIZE_PERCENT}% more bytes or RAM, with "
    f"one more delegate or none left, with one more op outside, or with over {_MARGIN_DB} dB "
    "less SQNR."
)


@dataclass(frozen=True, slots=True)
class Gate:
    key: str
    """Its name in JSON."""
    name: str
    read: Callable[[MethodFacts], Reading]
    is_worse: Callable[[float, float], bool]
    """Whether the first value is worse than the second by more than the margin."""
    unit: Unit
    cause: Cause
    more_is_better: bool = False
    is_of_program: bool = False
    """All methods of a program share it."""

    def breaks(self, value: float, budget: float) -> bool:
        return not (value >= budget if self.more_is_better else value <= budget)


def _is_larger(size: float, other: float) -> bool:
    return 100 * size > (100 + _SIZE_PERCENT) * other


def _are_more(count: float, other: float) -> bool:
    return count > other


def _is_less_delegated(count: float, other: float) -> bool:
    """To have none at all is the worst."""
    return count > other > 0 or count == 0 < other


def _is_noisier(sqnr: float, other: float) -> bool:
    return sqnr < min(other, _ROUNDING_DB) - _MARGIN_DB


BYTES = Gate("bytes", "bytes", read_bytes, _is_larger, SIZE, STORED, is_of_program=True)
RAM = Gate("ram_bytes", "RAM", read_ram, _is_larger, SIZE, LIVE)
DELEGATES = Gate("delegates", "delegates", read_delegates, _is_less_delegated, COUNT, SPLITS)
OPS_OUTSIDE = Gate("ops_outside", "ops outside", read_ops_outside, _are_more, COUNT, LEFT_OUT)
SQNR = Gate("sqnr", "SQNR", read_sqnr, _is_noisier, DECIBELS, NOISE, more_is_better=True)
EXAMPLE_SQNR = replace(SQNR, key="example_sqnr", name="SQNR on the example", read=read_example_sqnr)
"""It has no budget, since an example may be noise."""
GATES = (BYTES, RAM, DELEGATES, OPS_OUTSIDE, SQNR, EXAMPLE_SQNR)
