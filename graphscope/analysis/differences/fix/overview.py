"""The overview of a Fix: what it does and its code, and below that the cards that have changed."""

from collections.abc import Iterator
from dataclasses import replace

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.differences.findings import lone_findings
from graphscope.analysis.differences.fix.figures import changes, how_measured
from graphscope.analysis.differences.fix.search_card import search_card
from graphscope.analysis.differences.overview import first_diff, method_section, step_link
from graphscope.analysis.differences.search import shown_results
from graphscope.analysis.facts.fixes import FixFacts
from graphscope.analysis.reports.parts import (
    Alert,
    Card,
    FixHead,
    Overview,
    Section,
    dotted,
    first_alerts,
)
from graphscope.analysis.reports.sections import figures_table
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.wording import first_sentence


def fix_overview(alignment: Alignment, fix: FixFacts) -> Overview:
    shown = shown_results(alignment)
    sections = []
    for results in shown:
        sections += [_section(alignment, results, pair) for pair in results.methods]
    acting = _acting_steps(alignment, fix)
    sentence, detail = first_sentence(fix.message)
    return Overview(
        title=f"A fix for {fix.topic}",
        facts=dotted(*(results.model for results in shown)),
        alerts=_alerts(alignment),
        sections=tuple(sections) or (Section("", (), ()),),
        figures=figures_table(sections),
        # A quantizer's annotations make a diff of very long lines that say little.
        first_diff=first_diff(alignment, acting[0]) if acting and not fix.accuracy else None,
        fix=FixHead(
            sentence=sentence,
            detail=detail,
            changes=changes(shown, fix),
            note=how_measured(shown, fix),
            links=tuple(_links(alignment, fix, acting, shown)),
            code=fix.code,
            search=search_card(fix.accuracy) if fix.accuracy else None,
        ),
    )


def _acting_steps(alignment: Alignment, fix: FixFacts) -> list[int]:
    """The first run of each of its own steps that changed a graph, or else the first difference."""
    by_name: dict[str, int] = {}
    for position, pair in enumerate(alignment.pairs):
        added = pair.b if pair.a is None else None
        if added and added.name in fix.steps and alignment.b.changed(added.index):
            by_name.setdefault(added.name, position)
    if by_name:
        return list(by_name.values())
    first = alignment.first_rewrite_among(alignment.analysis.boundaries)
    return [] if first is None else [first]


def _links(
    alignment: Alignment, fix: FixFacts, acting: list[int], shown: list[ResultPair]
) -> Iterator[tuple[str, Cell]]:
    for position in acting:
        yield "Where it acts", step_link(alignment, position)
    for results in shown:
        owner = f" of {results.model}" if len(shown) > 1 else ""
        for label, step in _later_steps(results, fix).items():
            position = alignment.positions["B"][step]
            if position not in acting:
                yield label + owner, step_link(alignment, position)


def _later_steps(results: ResultPair, fix: FixFacts) -> dict[str, int]:
    """Those of the fixed run whose graphs show what came of the fix."""
    steps = {}
    for pair in results.methods:
        if fix.accuracy and pair.b and pair.b.accuracy:
            steps["The quantized graphs"] = pair.b.accuracy.step
    if results.b is not None:
        steps["The results"] = results.b.step.index
    return steps


def _alerts(alignment: Alignment) -> tuple[Alert, ...]:
    """A finding is called gone only if the fixed run could have shown it."""
    new, gone = [], []
    for lone in lone_findings(alignment):
        position = alignment.positions[lone.side][lone.finding.step]
        sentence, details = first_sentence(lone.finding.message)
        where = step_link(alignment, position)
        if lone.side == "B":
            after = Cell(f"After the fix: {sentence}", position)
            new.append(Alert(lone.finding.severity, after, details, where))
        elif not lone.caveat:
            before = Cell(f"Only before the fix: {sentence}", position)
            gone.append(Alert("note", before, where=where))
    if len(gone) > 1:
        gone = [Alert("note", Cell(f"{len(gone):,} findings are gone."), rest=tuple(gone))]
    return (*first_alerts(new, "more finding"), *gone)


def _section(alignment: Alignment, results: ResultPair, pair: MethodPair) -> Section:
    """Each recording has an SQNR and a time of its own, which would contradict the Fix's."""
    section = method_section(alignment, results, pair)
    cards: list[Card] = []
    for before, after in zip(section.cards[::2], section.cards[1::2], strict=True):
        has_changed = (before.headline, before.caption) != (after.headline, after.caption)
        if has_changed and before.topic != "time":
            cards += replace(before, table=""), replace(after, table="")
    figures = tuple(replace(side, sqnr=None, seconds=None) for side in section.figures)
    return replace(section, cards=tuple(cards), figures=figures, changes=None)
