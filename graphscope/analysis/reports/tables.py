"""Findings, delegates, refusals and constants as rows of text with links to steps and nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphscope.analysis.facts.constants import HeldConstant
from graphscope.analysis.facts.delegation import Delegate, LeftOut
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size
from graphscope.model import Finding, Step, printed

MOST_NAMED = 3


class Cell(NamedTuple):
    text: str
    step: int | None = None
    path: str | None = None
    """A node in the step's `after`, or failing that in its `before`."""


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    advice: str = ""
    """What to do, where it is empty because nothing was recorded."""


def findings_table(timeline: Timeline, findings: Iterable[Finding]) -> Table:
    rows = tuple(
        (
            Cell(finding.severity),
            Cell(finding.rule),
            Cell(timeline.steps[finding.step].name, finding.step),
            Cell(some(finding.nodes), finding.step, finding.nodes[0] if finding.nodes else None),
            Cell(finding.message),
        )
        for finding in findings
    )
    return Table("Findings", ("severity", "rule", "step", "nodes", "message"), rows)


def delegates_table(timeline: Timeline, delegates: Iterable[Delegate]) -> Table:
    rows = []
    for delegate in delegates:
        lowered = delegate.lowered
        made_in = lowered.round_step
        rows.append(
            (
                Cell(delegate.key, delegate.step, delegate.path or None),
                Cell(lowered.backend),
                Cell(
                    "unknown" if made_in is None else round_name(timeline.steps[made_in]), made_in
                ),
                Cell(str(len(delegate.graph.nodes))),
                Cell(byte_size(lowered.total_size)),
                Cell(", ".join(f"{key}={value}" for key, value in lowered.compile_specs)),
                Cell("" if lowered.info is None else printed(lowered.info)),
            )
        )
    columns = ("key", "backend", "round", "nodes", "size", "compile specs", "info")
    return Table("Delegates", columns, tuple(rows))


def not_delegated_table(timeline: Timeline, left_out: Sequence[LeftOut]) -> Table:
    several = len({row.method for row in left_out}) > 1

    def reasons(row: LeftOut) -> Iterable[str]:
        numbered = zip((timeline.steps[at].round for at in row.rounds), row.reasons, strict=False)
        return [f"round {number}: {reason}" for number, reason in numbered] or row.reasons

    rows = tuple(
        (
            *([Cell(row.method)] if several else []),
            Cell(row.path, row.step, row.path),
            Cell(row.node.target),
            Cell(" · ".join(reasons(row))),
        )
        for row in left_out
    )
    return Table("Not delegated", ("method",) * several + ("node", "operator", "reasons"), rows)


def constants_table(constants: Iterable[HeldConstant]) -> Table:
    rows = tuple(
        (
            Cell(row.constant.name, row.step, row.path),
            Cell(row.constant.kind + (", mutated" if row.constant.mutated else "")),
            Cell(str(row.constant.type or "unknown")),
            Cell(byte_size(row.constant.size)),
            _nodes(row.step, row.readers),
            _nodes(row.step, row.shared_with),
            Cell(row.delegate or ""),
        )
        for row in constants
    )
    columns = ("name", "kind", "type", "size", "readers", "shares storage with", "delegate")
    return Table("Constants", columns, rows)


def _nodes(step: int, paths: Sequence[str]) -> Cell:
    if not paths:
        return Cell("")
    return Cell(some([path.rpartition("/")[2] for path in paths]), step, paths[0])


def round_name(step: Step) -> str:
    return f"round {step.round} · {step.name}" if step.round else step.name


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
