"""The rows of a Trace that answer the five questions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.reports.tables import Cell, Table, some
from graphscope.analysis.wording import counted, duration
from graphscope.api.display import Rows

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class DelegationRow:
    source: str | None
    modules: list[str]
    targets: list[str]
    nodes: list[str]
    reasons: list[str]
    splits: int


@dataclass(frozen=True, slots=True)
class AccuracyRow:
    module: str | None
    nodes: list[str]
    sqnr: float
    own_sqnr: float
    cause: str | None


@dataclass(frozen=True, slots=True)
class SizeRow:
    name: str
    kind: str
    bytes: int
    module: str | None
    delegate: str | None
    same_as: "SizeRow | None"
    file: str | None
    """The `.ptd` that it is in."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class MemoryRow:
    method: str
    bytes: int
    peak: str
    live: list[str]
    live_bytes: int
    mem_id: int


@dataclass(frozen=True, slots=True)
class TimingRow:
    path: str
    target: str
    module: str | None
    seconds: float
    origin: str


def delegation(analysis: Analysis) -> list[DelegationRow]:
    rows = (
        DelegationRow(
            line.source,
            line.modules,
            list(dict.fromkeys(row.node.target for row in line.rows)),
            [row.path for row in line.rows],
            line.reasons,
            line.splits,
        )
        for line in analysis.by_source
    )
    return _answer(analysis, "delegation", rows)


def accuracy(analysis: Analysis) -> list[AccuracyRow]:
    layers = ((row.module, row.layer) for row in analysis.accuracy)
    rows = (AccuracyRow(name, [*x.nodes], x.sqnr, x.own_sqnr, x.cause) for name, x in layers)
    return _answer(analysis, "accuracy", rows)


def size(analysis: Analysis) -> list[SizeRow]:
    rows: list[SizeRow] = []
    for row in analysis.size:
        part, same = row.part, None if row.same_as is None else rows[row.same_as]
        file = part.file or None
        rows.append(SizeRow(row.name, part.kind, part.bytes, row.module, row.delegate, same, file))
    return _answer(analysis, "size", rows)


def memory(analysis: Analysis) -> list[MemoryRow]:
    rows = (
        MemoryRow(
            peak.plan.method,
            peak.arena.bytes,
            peak.path,
            [tensor.path for tensor in peak.live],
            peak.live_bytes,
            peak.arena.id,
        )
        for peak in analysis.memory
    )
    return _answer(analysis, "memory", rows)


def timing(analysis: Analysis) -> list[TimingRow]:
    rows = (
        TimingRow(t.path, t.node.target, t.module, t.seconds, t.origin) for t in analysis.timing
    )
    return _answer(analysis, "time", rows)


def _answer(analysis: Analysis, topic: str, rows: Iterable[T]) -> list[T]:
    def advice() -> str:
        card = next(card for card in analysis.answers if card.topic == topic)
        return "" if card.headline else card.caption

    return tabulated(topic.capitalize(), list(rows), advice)


def tabulated(title: str, rows: list[Any], advice: Callable[[], str] = str) -> list[Any]:
    """Rows that display with a column for each field."""

    def table() -> Table:
        names = tuple(field.name for field in fields(rows[0])) if rows else ()
        cells = (tuple(Cell(_text(name, getattr(row, name))) for name in names) for row in rows)
        return Table(title, names, tuple(cells), "" if rows else advice())

    return Rows(rows, table)


def _text(name: str, value: object) -> str:
    if isinstance(value, list):
        return some(value)
    if name == "code" and isinstance(value, str):
        return counted(len(value.splitlines()), "line")
    if isinstance(value, float):
        return duration(value) if name == "seconds" else f"{value:.1f} dB"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
