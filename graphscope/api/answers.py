"""The rows of a Trace that answer the five questions, for each model and method."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.accuracy import costliest_first
from graphscope.analysis.facts.by_source import DelegationRow
from graphscope.analysis.facts.memory import Scratch
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.facts.size import NamedPart
from graphscope.analysis.facts.timing import TimingRow
from graphscope.analysis.figures import Figures, ResultFacts, result_facts
from graphscope.analysis.reports.tables import UNKNOWN, Table, fields_table
from graphscope.analysis.reports.unanswered import ADVICE
from graphscope.api.display import Rows
from graphscope.model.pte import Instruction
from graphscope.model.text import visible

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class AccuracyRow:
    model: str | None
    method: str
    module: str | None
    nodes: list[str]
    sqnr: float
    own_sqnr: float
    cause: str | None
    output_sqnr: float | None
    """With only this layer quantized. None if that was not tried."""
    rank: int
    """1 for the layer that costs the output most."""


@dataclass(frozen=True, slots=True)
class SizeRow:
    model: str | None
    method: str | None
    """None for bytes that several methods share."""
    name: str
    kind: str
    bytes: int
    module: str | None
    delegate: str | None
    same_as: "SizeRow | None"
    file: str | None
    """The `.ptd` that it is in."""

    def __str__(self) -> str:
        return visible(self.name)


@dataclass(frozen=True, slots=True)
class MemoryRow:
    model: str | None
    method: str
    bytes: int
    peak: str
    live: list[str]
    live_bytes: int
    mem_id: int | None
    """None for what is no arena."""
    kind: str = "arena"
    """Or `scratch` or `state`, which delegates need beside the arenas."""


def figures(analysis: Analysis) -> list[Figures]:
    rows = [facts.figures for facts in analysis.methods]
    return Rows(rows, lambda: fields_table("Figures", rows, none=UNKNOWN))


def delegation(analysis: Analysis) -> list[DelegationRow]:
    rows = [row for facts in analysis.methods for row in facts.by_source]
    return _answer(analysis, "delegation", rows)


def accuracy(analysis: Analysis) -> list[AccuracyRow]:
    rows = []
    for facts in analysis.methods:
        ranks = {named: rank for rank, named in enumerate(costliest_first(facts.layers), 1)}
        for named in facts.layers:
            row = AccuracyRow(
                model=facts.owner.model,
                method=facts.owner.method,
                module=named.module,
                nodes=list(named.layer.nodes),
                sqnr=named.layer.sqnr,
                own_sqnr=named.layer.own_sqnr,
                cause=named.layer.cause,
                output_sqnr=named.layer.alone,
                rank=ranks[named],
            )
            rows.append(row)
    return _answer(analysis, "accuracy", rows)


def size(analysis: Analysis) -> list[SizeRow]:
    rows = [row for files in result_facts(analysis.methods) for row in _size_rows(files)]
    return _answer(analysis, "size", rows)


def _size_rows(files: ResultFacts) -> list[SizeRow]:
    rows: list[SizeRow] = []
    for named in files.parts:
        row = SizeRow(
            model=files.result.model,
            method=_only_method(files, named),
            name=named.name,
            kind=named.part.kind,
            bytes=named.part.bytes,
            module=named.module,
            delegate=named.delegate,
            same_as=None if named.same_as is None else rows[named.same_as],
            file=named.part.file or None,
        )
        rows.append(row)
    return rows


def _only_method(files: ResultFacts, named: NamedPart) -> str | None:
    methods = files.methods_of(named) or files.result.methods
    return next(iter(methods)) if len(methods) == 1 else None


def memory(analysis: Analysis) -> list[MemoryRow]:
    rows = []
    for facts in analysis.methods:
        for peak in facts.peaks:
            row = MemoryRow(
                model=facts.owner.model,
                method=facts.owner.method,
                bytes=peak.arena.bytes,
                peak=peak.path,
                live=[tensor.path for tensor in peak.live],
                live_bytes=peak.live_bytes,
                mem_id=peak.arena.id,
            )
            rows.append(row)
        if facts.scratch:
            rows += _scratch_rows(facts.owner, facts.scratch)
    return _answer(analysis, "memory", rows)


def _scratch_rows(owner: Owner, scratch: Scratch) -> Iterator[MemoryRow]:
    def row(kind: str, size: int, calls: list[Instruction]) -> MemoryRow:
        paths = [call.path for call in calls]
        return MemoryRow(owner.model, owner.method, size, paths[0], paths, size, None, kind)

    if scratch.shared_bytes:
        largest = max(scratch.calls, key=lambda call: call.scratch or 0)
        yield row("scratch", scratch.shared_bytes, [largest])
    if scratch.state_bytes:
        yield row("state", scratch.state_bytes, [call for call in scratch.calls if call.state])


def timing(analysis: Analysis) -> list[TimingRow]:
    rows = [row for facts in analysis.methods for row in facts.times.rows]
    return _answer(analysis, "time", rows)


def _answer(analysis: Analysis, topic: str, rows: list[T]) -> list[T]:
    def table() -> Table:
        return fields_table(topic.capitalize(), rows, "" if rows else _advice(analysis, topic))

    return Rows(rows, table)


def _advice(analysis: Analysis, topic: str) -> str:
    """What the cards say to do. It is empty if one of them has an answer."""
    cards = [card for section in analysis.sections for card in section.cards if card.topic == topic]
    if any(card.headline for card in cards):
        return ""
    return " ".join(dict.fromkeys(card.caption for card in cards)) or ADVICE[topic]
