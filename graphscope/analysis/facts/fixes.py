"""What is known of one Fix beside its two traces, as plain data."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.analysis.wording import decibels

Topic: TypeAlias = Literal["accuracy", "delegation", "size", "memory", "time"]
Stop: TypeAlias = Literal["finished", "lowering limit", "time limit", "interrupted"]


@dataclass(frozen=True, slots=True)
class Score:
    """The accuracy of one real lowering, over all of `data`."""

    value: float
    in_runtime: bool
    """Otherwise it is that of the last graph that runs in PyTorch."""
    worst: str | None = None
    """Among several methods, the name of the one that has this value."""


@dataclass(frozen=True, slots=True)
class SearchPoint:
    """One set of layers that the search left in float, and what a trial of it gave."""

    in_float: int
    """How many layers."""
    added: tuple[str, ...]
    """The layers that the point before lacks, in the words of the model."""
    value: float
    dropped: tuple[str, ...] = ()
    """The layers of the point before that this one quantizes again."""


@dataclass(frozen=True, slots=True)
class AccuracySearch:
    by_metric: bool
    """Otherwise the values are in dB."""
    target: float
    before: Score
    after: Score
    layers: int
    """How many were quantized."""
    in_float: tuple[str, ...]
    """The layers that the Fix leaves in float."""
    points: tuple[SearchPoint, ...]
    """The first has nothing in float."""
    without_weights: int = 0
    """How many of the `layers` have none, as an add."""
    plotted: str | None = None
    """Among several quantized graphs, the one that the `points` are of."""

    @property
    def is_reached(self) -> bool:
        return self.after.value >= self.target


@dataclass(frozen=True, slots=True)
class Times:
    """The CPU seconds of one run of a method, from runs of both programs that took turns."""

    model: str | None
    method: str
    before: float
    after: float
    runs: int
    is_beyond_noise: bool


@dataclass(frozen=True, slots=True)
class FixFacts:
    topic: Topic
    message: str
    code: str
    steps: tuple[str, ...] = ()
    """The names of the steps that it adds to a lowering."""
    accuracy: AccuracySearch | None = None
    times: tuple[Times, ...] = ()


def written_accuracy(value: float, by_metric: bool) -> str:
    return f"{value:.4g}" if by_metric else decibels(value)
