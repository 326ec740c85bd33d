"""The parts of an overview, as data that the explorer, a picture and Markdown all show."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from graphscope.analysis.reports.tables import Cell


class Row(NamedTuple):
    cells: tuple[Cell, ...]
    share: float | None = None
    """The length of a bar after the first cell, from 0 to 1."""
    hot: bool = False
    """Whether it is what the reader should look at."""


class Mark(NamedTuple):
    """A rectangle of a chart, from its bottom left, in shares of the chart's width and height."""

    x: float
    y: float
    width: float
    height: float
    hot: bool
    about: Cell


Tick: TypeAlias = tuple[float, str]


@dataclass(frozen=True, slots=True)
class Chart:
    name: str
    marks: tuple[Mark, ...]
    across: tuple[Tick, ...] = ()
    up: tuple[Tick, ...] = ()
    """Empty for a chart that is one strip."""
    line: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Card:
    """The answer to one question. With no headline, the caption says what to do to get one."""

    topic: str
    headline: str
    caption: str
    rows: tuple[Row, ...] = ()
    chart: Chart | None = None
    note: str = ""
    side: str = ""
    """In a comparison: A or B."""


class Alert(NamedTuple):
    """A finding, or a difference between two lowerings."""

    severity: str
    sentence: Cell
    detail: str
    where: Cell


@dataclass(frozen=True, slots=True)
class Overview:
    title: str
    facts: str
    alerts: tuple[Alert, ...]
    stages: tuple[tuple[Cell, str], ...]
    cards: tuple[Card, ...]
