"""A figure that was measured for some nodes of one graph."""

from dataclasses import dataclass, field
from typing import TypeAlias

from graphscope.model.values import FrozenDict

SAVED = "saved for backward"
"""The bytes of each tensor that a forward graph keeps. A note is the path of an input, or of
another such tensor, whose memory it shares."""
SECONDS, TICKS = "s", "ticks"
"""The units of a time. Ticks are those of a clock whose rate is unknown."""

Sizes: TypeAlias = tuple[tuple[int, ...], ...]
"""The shape of each input that is a tensor."""


@dataclass(frozen=True, slots=True)
class Runs:
    """The runs of a method, whose median is its time."""

    times: tuple[float, ...]
    """In the unit of their Metric."""
    input_sizes: Sizes | None = None
    wrapped: bool = False
    """The counter that timed them was seen to wrap at 32 bits."""
    others: int = 0
    """How many more runs there were, which took other and faster branches."""


@dataclass(frozen=True, slots=True)
class Metric:
    """No field of Node, since snapshots share their nodes."""

    name: str
    """A reader passes over a name that it does not know."""
    unit: str
    step: int
    values: FrozenDict[float]
    """By path in the step's `after`."""
    notes: FrozenDict[str] = field(default_factory=FrozenDict)
    """By path: what else was seen there, in words."""
    origin: str = ""
    """Where it was measured, if there is a choice: `host`, `etdump`."""
    runs: FrozenDict[Runs] = field(default_factory=FrozenDict)
    """By path, for the time of a whole method."""
    clock_hz: float | None = None
    """For the times of an ETDump, the rate of its ticks if the user gave it."""


def within(whole: float, parts: float) -> float:
    """The factor that makes the sum of some parts fit their whole.

    Each op's time is a median of its own, so the ops may add up to more than the median run.
    """
    # Rounding must not push the sum back over the whole.
    return whole / parts * (1 - 1e-12) if parts > whole else 1.0
