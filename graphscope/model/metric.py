"""A figure that was measured for some nodes of one graph."""

from dataclasses import dataclass, field

from graphscope.model.values import FrozenDict

SAVED = "saved for backward"
"""The bytes of each tensor that a forward graph keeps. A note is the path of an input, or of
another such tensor, whose memory it shares."""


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
