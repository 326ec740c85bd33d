"""The rows of `trace.checks`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.links import links
from graphscope.analysis.reports.tables import Cell, Table, TableRow, owned_table
from graphscope.api.display import Rows
from graphscope.api.step import Step
from graphscope.model import Check

_NEEDS_VERIFY = "Nothing was checked. Record with verify=True, or with data=."


@dataclass(frozen=True, slots=True)
class CheckRow:
    step: Step
    method: str | None
    """None before a program has methods, and for a compiled function."""
    outcome: str
    """`same`, `differs`, `quantized` or `not checked`."""
    detail: str
    """What was seen, or why it was not checked."""
    kind: str
    """`eager`, `values`, `runtime` or `final`: which link it is."""
    model: str | None
    """None unless the recording has several."""
    inputs: str
    """What it ran on. It is empty if that is unknown."""
    nodes: list[str]
    error: float | None
    """The largest absolute difference."""
    sqnr: float | None
    secondary: bool
    """Another row settles it: an inner step made the difference, or a later one undid it."""


def check_rows(analysis: Analysis, step_at: Callable[[int], Step]) -> list[CheckRow]:
    rows = [
        CheckRow(
            step=step_at(check.step),
            method=_method(analysis, check),
            outcome=check.outcome,
            detail=check.description,
            kind=check.kind,
            model=analysis.model_of(check.step),
            inputs=check.inputs,
            nodes=list(check.nodes),
            error=check.error,
            sqnr=check.sqnr,
            secondary=check.secondary,
        )
        for check in links(analysis)
    ]
    return Rows(rows, lambda: _table(rows))


def _method(analysis: Analysis, check: Check) -> str | None:
    return check.method or analysis.steps[check.step].method


def _table(rows: Sequence[CheckRow]) -> Table:
    if not rows:
        return Table("Checks", (), (), _NEEDS_VERIFY)
    lines = []
    for row in rows:
        step = f"{row.step.index} {row.step.name}"
        cells = map(Cell, (step, row.kind, row.outcome, row.detail, row.inputs))
        lines.append(TableRow(tuple(cells), row.model, row.method))
    return owned_table("Checks", ("step", "kind", "outcome", "detail", "inputs"), lines)
