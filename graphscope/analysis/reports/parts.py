"""The parts of an overview, as data that the explorer, a picture and Markdown all show."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from graphscope.analysis.figures import Figures
from graphscope.analysis.reports.tables import Cell, Table, TableRow
from graphscope.analysis.wording import counted

T = TypeVar("T")
MOST_ROWS = 5
MOST_ALERTS = 6


class Side(NamedTuple):
    """One side of a comparison, with what it is called."""

    graph: Literal["before", "after"]
    """Each pair of steps leads from the first side's graph to the second's."""
    name: str
    place: str
    """As in `only in A` and `only before`."""
    suffix: str
    """As in `size of A` and `size before`."""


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


class Tick(NamedTuple):
    share: float
    label: str


@dataclass(frozen=True, slots=True)
class Chart:
    name: str
    marks: tuple[Mark, ...]
    across: tuple[Tick, ...] = ()
    up: tuple[Tick, ...] = ()
    """Empty for a chart that is one strip."""
    line: tuple[tuple[float, float], ...] = ()


class Point(NamedTuple):
    """A point of a plot, from its bottom left, in shares of the ranges of its axes."""

    x: float
    y: float
    about: tuple[str, ...]
    """The lines of its tooltip."""
    is_confirmed: bool


@dataclass(frozen=True, slots=True)
class Plot:
    """A line joins the points that are not confirmed, in their order."""

    name: str
    points: tuple[Point, ...]
    across_label: str
    across: tuple[Tick, ...]
    up_label: str
    up: tuple[Tick, ...]
    target: Tick | None


@dataclass(frozen=True, slots=True)
class Card:
    """The answer to one question. With no headline, the caption says what to do to get one."""

    topic: str
    headline: str
    caption: str
    rows: tuple[Row, ...] = ()
    """All of them, the weightiest first."""
    chart: Chart | Plot | None = None
    note: str = ""
    shown: int | None = None
    """How many rows are in view until the reader asks for the rest. None is all."""
    table: str = ""
    """The attribute of a Trace that has the rest, for a reader of Markdown or of a picture."""
    side: Side | None = None
    """In a comparison."""
    hint: str = ""
    """What `gs.improve` could try against its trouble. A comparison leaves it out."""

    @property
    def title(self) -> str:
        return f"{self.topic} {self.side.suffix}" if self.side else self.topic

    @property
    def first_rows(self) -> tuple[Row, ...]:
        return self.rows[: self.shown]

    @property
    def more_rows(self) -> str:
        """What stands for the rest where nothing unfolds."""
        more = len(self.rows) - len(self.first_rows)
        where = f"trace.{self.table}" if self.table else "the explorer"
        return f"{counted(more, 'more row')} in {where}." if more else ""


class Alert(NamedTuple):
    """A finding, or a difference between two lowerings."""

    severity: str
    sentence: Cell
    detail: str = ""
    where: Cell = Cell("")
    rest: tuple["Alert", ...] = ()
    """The alerts that it counts, which the explorer unfolds."""


class Stage(NamedTuple):
    name: Cell
    outcome: str


@dataclass(frozen=True, slots=True)
class Section:
    """The cards of one method of one model. An overview with several shows one at a time."""

    name: str
    stages: tuple[Stage, ...]
    cards: tuple[Card, ...]
    model: str | None = None
    method: str | None = None
    """None unless its model has several."""
    steps: tuple[int, ...] = ()
    """The outermost steps that led to it."""
    worst: Mapping[str, Cell] = field(default_factory=dict)
    """For each topic that has an overlay, its step and the node that its card blames."""
    figures: tuple[Figures, ...] = ()
    """Its own, or in a comparison those of A and of B."""
    changes: Table | None = None
    """In a comparison, a row for each topic."""


class Excerpt(NamedTuple):
    """The first lines of a step's diff."""

    title: Cell
    lines: tuple[str, ...]


class Change(NamedTuple):
    """One figure before and after a fix."""

    name: str
    before: str
    after: str
    change: str
    outcome: Literal["better", "worse"] | None = None
    """None if it is the same, unknown or within the noise."""


@dataclass(frozen=True, slots=True)
class FixHead:
    """What the overview of a Fix begins with."""

    sentence: str
    detail: str
    """The two make up its message."""
    changes: tuple[Change, ...]
    note: str
    """How the figures of the table were measured."""
    links: tuple[tuple[str, Cell], ...]
    """The pairs of steps that show the changed nodes, each after what it is."""
    code: str
    search: Card | None

    @property
    def table(self) -> Table:
        rows = []
        for name, before, after, change, _ in self.changes:
            rows.append(TableRow(tuple(map(Cell, (name, before, after, change)))))
        return Table("Changes", ("figure", "before", "after", "change"), tuple(rows))


@dataclass(frozen=True, slots=True)
class Overview:
    title: str
    facts: str
    alerts: tuple[Alert, ...]
    sections: tuple[Section, ...]
    """At least one."""
    figures: Table | None = None
    """A row for each section, if there are several."""
    first_diff: Excerpt | None = None
    """In a comparison, of the step where the graphs first differ."""
    passes: Card | None = None
    """Of the whole recording. A comparison has none, since no two runs take the same time."""
    fix: FixHead | None = None


def first_alerts(alerts: Sequence[Alert], noun: str) -> list[Alert]:
    """The first few, and then one that stands for the rest."""
    first, rest = alerts[:MOST_ALERTS], tuple(alerts[MOST_ALERTS:])
    if not rest:
        return list(first)
    return [*first, Alert("note", Cell(f"{counted(len(rest), noun)}."), rest=rest)]


def grouped(rows: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def dotted(*phrases: str | None) -> str:
    """The phrases that are given, with dots between."""
    return " · ".join(phrase for phrase in phrases if phrase)


def times(name: str, count: int) -> str:
    """`name ×3`, or the name alone for one."""
    return f"{name} ×{count}" if count > 1 else name


def first_names(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} …" if len(names) > most else shown


def stay_outside(count: int, noun: str = "op") -> str:
    if count == 0:
        return "none stays outside"
    return f"{counted(count, noun)} {'stays' if count == 1 else 'stay'} outside"


def share_of(amount: float, whole: float) -> float:
    return amount / whole if whole > 0 else 0.0
