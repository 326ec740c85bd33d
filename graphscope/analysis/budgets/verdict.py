"""Decides what fails in a file, given budgets and a baseline, and what could not be checked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.budgets.baseline import Baseline
from graphscope.analysis.budgets.causes import costlier, places_in_words
from graphscope.analysis.budgets.findings import Judged, judged_findings
from graphscope.analysis.budgets.gates import EXAMPLE_SQNR, GATES, SQNR, Gate
from graphscope.analysis.budgets.remarks import not_measured, remarks
from graphscope.analysis.budgets.rows import BROKEN, Row
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import grouped
from graphscope.analysis.reports.sections import has_answer, owner_name
from graphscope.analysis.wording import listed

Budgets: TypeAlias = Mapping[Gate, float]

_SAME_DB = 0.01


@dataclass(frozen=True, slots=True)
class Verdict:
    rows: tuple[Row, ...]
    findings: tuple[Judged, ...]
    """The errors and the warnings."""
    unchecked: tuple[str, ...]
    """A sentence for each thing that was asked for and could not be checked."""
    notes: tuple[str, ...]
    has_baseline: bool

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows) or any(one.fails for one in self.findings)

    def with_unchecked(self, sentences: Iterable[str]) -> "Verdict":
        return replace(self, unchecked=(*sentences, *self.unchecked))


def verdict_on(file: Analysis, budgets: Budgets, alignment: Alignment | None) -> Verdict:
    """In `alignment`, A is the baseline and B is `file`."""
    judged = _judged_methods(file)
    baseline = Baseline(alignment, judged) if alignment else None
    rows = []
    for gate, facts in _figures_of(judged, baseline):
        if row := _row(gate, facts, budgets.get(gate), baseline):
            rows.append(row)
    unchecked, notes = list(not_measured(rows)), list(remarks(rows))
    if budgets and file.steps and not judged:
        unchecked.append("The file has no model to hold to a budget.")
    if others := [owner_name(facts.owner) for facts in file.methods if facts not in judged]:
        notes.append(f"Left out, since neither lowered nor quantized: {listed(others)}.")
    if baseline:
        unchecked += baseline.unchecked(rows)
        notes += baseline.notes()
    findings = judged_findings(file, alignment)
    return Verdict(tuple(rows), findings, tuple(unchecked), tuple(notes), baseline is not None)


def _judged_methods(file: Analysis) -> list[MethodFacts]:
    """A model that was only exported beside a lowered one is a reference, and is not shipped."""
    lowered = {facts.owner.result for facts in file.methods if has_answer(facts)}
    return [facts for facts in file.methods if not lowered or facts.owner.result in lowered]


def _figures_of(
    methods: Sequence[MethodFacts], baseline: Baseline | None
) -> Iterator[tuple[Gate, MethodFacts]]:
    """A program's own figures come once, by a method that the baseline has too if there is one."""
    for own in grouped(methods, lambda facts: facts.owner.result):
        paired = (facts for facts in own if baseline and baseline.counterpart(facts))
        first = next(paired, own[0])
        yield from ((gate, first) for gate in GATES if gate.is_of_program)
        for facts in own:
            yield from ((gate, facts) for gate in GATES if not gate.is_of_program)


def _row(
    gate: Gate, facts: MethodFacts, budget: float | None, baseline: Baseline | None
) -> Row | None:
    """None for a figure that has no budget, and nothing to be compared with."""
    before = baseline.counterpart(facts) if baseline else None
    if budget is None and before is None:
        return None
    row = Row(gate, facts, gate.read(facts), gate.read(before) if before else None, budget)
    if gate is EXAMPLE_SQNR and not _adds_to_the_sqnr(row, before):
        return None
    if baseline and (row.is_worse or row.is_better):
        return baseline.explained(row)
    if row.result == BROKEN:
        return replace(row, module=places_in_words(costlier(gate.cause.costs(facts, facts), {})))
    # A note must tell of a figure that this kind of file hides, even if both sides do.
    is_unknown = row.now.value is None and row.baseline is None
    if budget is None and is_unknown and not row.now.is_out_of_reach:
        return None
    return row


def _adds_to_the_sqnr(row: Row, before: MethodFacts | None) -> bool:
    """It does not if both runs have measured their SQNR on the example anyway."""
    if before is None or not row.is_compared:
        return False
    pairs = (row.now.value, SQNR.read(row.facts).value), (row.baseline, SQNR.read(before).value)
    return any(own is None or sqnr is None or abs(own - sqnr) > _SAME_DB for own, sqnr in pairs)
