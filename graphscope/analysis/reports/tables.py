"""Rows of text with links to steps and nodes, as the explorer and a notebook show them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from graphscope.analysis.facts.constants import ConstantRow
from graphscope.analysis.facts.delegation import (
    LeftOut,
    PlacedDelegate,
    hides_its_ops,
    may_hide_delegates,
)
from graphscope.analysis.facts.modules import innermost_module, source_of
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted, decibels, duration
from graphscope.model import Finding, Step, printed

MOST_NAMED = 3
UNKNOWN = "unknown"
BRANCHES_UNKNOWN = "The file does not tell what was delegated inside its branches."
_NO_DELEGATION = "No partitioner is known to have run."
_OPS_UNKNOWN = "These are calls in the file, which may not be the ops that the rounds left outside."
_WEIGHTS_UNKNOWN = "The file does not tell which constants its delegates hold."


class Cell(NamedTuple):
    text: str
    step: int | None = None
    path: str | None = None
    """A node in the step's `after`, or failing that in its `before`."""


class TableRow(NamedTuple):
    cells: tuple[Cell, ...]
    model: str | None = None
    method: str | None = None
    """The two say whose row it is. None is everyone's."""


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[TableRow, ...]
    advice: str = ""
    """What to do, where it is empty because nothing was recorded."""
    unknown: str = ""
    """Why rows may be missing. Their number is then no count."""


def owned_table(
    title: str, columns: Sequence[str], rows: Sequence[TableRow], unknown: str = ""
) -> Table:
    """It begins with a column for the method, and before that for the model, if they differ."""
    if len({row.method for row in rows}) > 1:
        columns = ("method", *columns)
        rows = [row._replace(cells=(Cell(row.method or ""), *row.cells)) for row in rows]
    if len({row.model for row in rows}) > 1:
        columns = ("model", *columns)
        rows = [row._replace(cells=(Cell(row.model or ""), *row.cells)) for row in rows]
    return Table(title, tuple(columns), tuple(rows), unknown=unknown)


def findings_table(timeline: Timeline, findings: Iterable[Finding]) -> Table:
    rows = []
    for finding in findings:
        cells = (
            Cell(finding.severity),
            Cell(finding.rule),
            Cell(timeline.steps[finding.step].name, finding.step),
            Cell(some(finding.nodes), finding.step, next(iter(finding.nodes), None)),
            Cell(finding.message),
        )
        rows.append(TableRow(cells))
    return Table("Findings", ("severity", "rule", "step", "nodes", "message"), tuple(rows))


def delegates_table(
    timeline: Timeline, delegates: Sequence[PlacedDelegate], methods: Sequence[MethodFacts]
) -> Table:
    rows = []
    for delegate in delegates:
        owner, lowered = delegate.owner, delegate.lowered
        made_in = Cell(UNKNOWN)
        if lowered.round_step is not None:
            made_in = Cell(round_name(timeline.steps[lowered.round_step]), lowered.round_step)
        cells = (
            Cell(delegate.key, owner.result.step.index, delegate.path),
            Cell(lowered.backend),
            made_in,
            Cell(UNKNOWN if hides_its_ops(delegate.graph) else str(len(delegate.graph.nodes))),
            Cell(byte_size(lowered.total_size)),
            Cell(", ".join(f"{key}={value}" for key, value in lowered.compile_specs)),
            Cell("" if lowered.info is None else printed(lowered.info)),
        )
        rows.append(TableRow(cells, owner.model, owner.method))
    columns = ("key", "backend", "round", "nodes", "size", "compile specs", "info")
    return owned_table("Delegates", columns, rows, _hidden_in_branches(timeline, methods))


def _hidden_in_branches(timeline: Timeline, methods: Iterable[MethodFacts]) -> str:
    """Why the tables on delegation may lack rows, if they may."""
    is_hidden = any(may_hide_delegates(timeline, facts.owner) for facts in methods)
    return BRANCHES_UNKNOWN if is_hidden else ""


def not_delegated_table(timeline: Timeline, methods: Sequence[MethodFacts]) -> Table:
    rows = []
    for facts in methods:
        for op in facts.left_out or ():
            link = Cell(op.path, op.step, op.path)
            source = Cell(source_of(op.node) or "")
            module = Cell(innermost_module(op.node) or "")
            cells = link, Cell(op.node.target), source, module, Cell(_reasons(timeline, op))
            rows.append(TableRow(cells, facts.owner.model, facts.owner.method))
    unknown = _hidden_in_branches(timeline, methods)
    if all(facts.left_out is None for facts in methods):
        unknown = _NO_DELEGATION
    elif any(facts.left_out and facts.figures.ops_outside is None for facts in methods):
        unknown = unknown or _OPS_UNKNOWN
    columns = ("node", "operator", "source", "module", "reasons")
    return owned_table("Not delegated", columns, rows, unknown)


def _reasons(timeline: Timeline, op: LeftOut) -> str:
    if not op.rounds:
        return " · ".join(op.reasons)
    pairs = zip(op.rounds, op.reasons, strict=True)
    return " · ".join(f"round {timeline.steps[index].round}: {reason}" for index, reason in pairs)


def constants_table(constants: Iterable[ConstantRow], delegates: Iterable[PlacedDelegate]) -> Table:
    rows = []
    for constant in constants:
        cells = (
            Cell(constant.name, constant.step, constant.path),
            Cell(f"{constant.kind}, mutated" if constant.mutated else constant.kind),
            Cell(constant.type or UNKNOWN),
            Cell(byte_size(constant.size)),
            _nodes(constant.step, constant.readers),
            _nodes(constant.step, constant.shared_with),
            Cell(constant.delegate or ""),
        )
        rows.append(TableRow(cells, constant.model, constant.method))
    columns = ("name", "kind", "type", "size", "readers", "shares storage with", "delegate")
    is_hidden = any(d.owner.result.is_bare_file and hides_its_ops(d.graph) for d in delegates)
    return owned_table("Constants", columns, rows, _WEIGHTS_UNKNOWN if is_hidden else "")


def _nodes(step: int, paths: Sequence[str]) -> Cell:
    if not paths:
        return Cell("")
    return Cell(some([path.rpartition("/")[2] for path in paths]), step, paths[0])


def fields_table(title: str, records: Sequence[Any], advice: str = "", none: str = "") -> Table:
    """A column for each field of these dataclasses. `none` is the text for None."""
    if not records:
        return Table(title, (), (), advice)
    names = tuple(field.name for field in fields(records[0]))
    rows = []
    for record in records:
        values = {name: getattr(record, name) for name in names}
        texts = (none if values[name] is None else _text(name, values[name]) for name in names)
        rows.append(TableRow(tuple(map(Cell, texts))))
    return Table(title, names, tuple(rows))


def _text(field_name: str, value: object) -> str:
    if isinstance(value, list):
        return some(value)
    if field_name == "code" and isinstance(value, str):
        return counted(len(value.splitlines()), "line")
    if isinstance(value, float):
        return duration(value) if field_name == "seconds" else decibels(value)
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)


def round_name(step: Step) -> str:
    return f"round {step.round} · {step.name}" if step.round else step.name


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:MOST_NAMED])
    more = len(names) - MOST_NAMED
    return f"{shown} and {more} more" if more > 0 else shown
