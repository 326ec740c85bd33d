"""The parts of an overview, as data that the explorer, a picture and Markdown all show."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.wording import counted

T = TypeVar("T")
MOST_ROWS = 5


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


def grouped(rows: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def more_rows(count: int, table: str) -> str:
    return f"{counted(count - MOST_ROWS, 'more row')} in trace.{table}." * (count > MOST_ROWS)
