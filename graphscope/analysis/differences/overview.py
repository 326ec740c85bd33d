"""The overview of a comparison: each card of A beside that of B, for each model and method."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.differences.changes import changes_table
from graphscope.analysis.differences.findings import LoneFinding, lone_findings
from graphscope.analysis.differences.search import Disparity, shown_results
from graphscope.analysis.facts.model_names import UNNAMED
from graphscope.analysis.facts.passes import skipped_names
from graphscope.analysis.reports.parts import (
    Alert,
    Card,
    Chart,
    Excerpt,
    Overview,
    Section,
    Side,
    first_alerts,
)
from graphscope.analysis.reports.questions import question_cards
from graphscope.analysis.reports.sections import figures_table
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.text import diff_lines
from graphscope.analysis.wording import counted, first_sentence, listed

_MOST_DIFF_LINES = 12


def compared_overview(alignment: Alignment, found: Sequence[Disparity]) -> Overview:
    """Its links lead into the pairs of steps."""
    findings = [_finding_alert(alignment, lone) for lone in lone_findings(alignment)]
    differences = [_difference_alert(alignment, disparity) for disparity in found]
    alerts = first_alerts(findings, "more finding") + first_alerts(
        differences, "smaller difference"
    )
    alerts += [Alert("note", Cell(sentence)) for sentence in skipped_passes(alignment)]
    sections = []
    for results in shown_results(alignment):
        sections += [method_section(alignment, results, pair) for pair in results.methods]
    sections += other_sections(alignment)
    sections = [section for section in sections if section.cards] or [Section("", (), ())]
    first = alignment.first_rewrite_among(alignment.analysis.boundaries)
    return Overview(
        title="A against B",
        facts=verdict(alignment, found),
        alerts=tuple(alerts),
        sections=tuple(sections),
        figures=figures_table(sections),
        first_diff=None if first is None else first_diff(alignment, first),
    )


def verdict(alignment: Alignment, found: Sequence[Disparity]) -> str:
    if alignment.first_difference is not None:
        step = alignment.analysis.steps[alignment.first_difference]
        if alignment.made_other_bytes(step.index):
            return f"the bytes of a delegate first differ at {step.name}"
        return f"the graphs first differ at {step.name}"
    if found:
        return "the results differ, in no step that was recorded"
    if alignment.file_side is not None:
        return f"no difference in what the file {alignment.file_side} tells"
    return "no difference"


def skipped_passes(alignment: Alignment) -> list[str]:
    """A sentence for each side that left passes out, even if they would have changed nothing."""
    skipped = {side: skipped_names(alignment.side(side).steps) for side in "AB"}
    return [f"{side} skipped {listed(names)}." for side, names in skipped.items() if names]


def remarks_on_sides(alignment: Alignment) -> list[str]:
    """What a reader must know before taking a missing difference or finding for good news."""
    remarks = skipped_passes(alignment)
    if alignment.file_side is not None:
        remarks.append(f"{alignment.file_side} keeps no passes, so no finding was compared.")
    for side in "AB":
        analysis = alignment.side(side)
        if analysis.recording.interrupted:
            remarks.append(f"The recording of {side} was interrupted.")
        for error in analysis.internal_errors[:1]:
            remarks.append(f"{side} was not checked whole: {error}")
    return remarks


def step_link(alignment: Alignment, position: int | None) -> Cell:
    return Cell("") if position is None else Cell(alignment.analysis.steps[position].name, position)


def _finding_alert(alignment: Alignment, lone: LoneFinding) -> Alert:
    position = alignment.positions[lone.side][lone.finding.step]
    sentence, details = first_sentence(lone.message)
    where = step_link(alignment, position)
    return Alert(lone.finding.severity, Cell(sentence, position), details, where)


def _difference_alert(alignment: Alignment, disparity: Disparity) -> Alert:
    where = step_link(alignment, disparity.position)
    return Alert("note", Cell(disparity.message, disparity.position), where=where)


def first_diff(alignment: Alignment, position: int) -> Excerpt | None:
    lines = diff_lines(alignment.analysis.diff(position), rewired=True)
    edits = [line.sign + line.text for line in lines if line.sign in ("+", "-")]
    if not edits:
        return None
    title = f"The first diff: {alignment.analysis.steps[position].name}"
    if len(edits) > _MOST_DIFF_LINES:
        title += f", {_MOST_DIFF_LINES} of {counted(len(edits), 'changed line')}"
    return Excerpt(Cell(title, position), tuple(edits[:_MOST_DIFF_LINES]))


def method_section(alignment: Alignment, results: ResultPair, pair: MethodPair) -> Section:
    cards_a = question_cards(pair.a) if pair.a else ()
    cards_b = question_cards(pair.b) if pair.b else ()
    name = pair.name or UNNAMED
    if pair.a is None or pair.b is None:
        name += f" (only {alignment.sides.place(pair.a is not None)})"
    cards = _side_by_side(alignment, cards_a, cards_b)
    return Section(
        name=name,
        stages=(),
        cards=cards,
        model=pair.model,
        method=pair.name_among_several,
        steps=tuple(alignment.stages_of(results)),
        figures=tuple(facts.figures for facts in pair.sides),
        changes=changes_table(cards, pair),
    )


def other_sections(alignment: Alignment) -> list[Section]:
    """Those of `torch.compile` and the FX partitioners, which pair up by their names."""
    a, b = _cards_by_name(alignment.a), _cards_by_name(alignment.b)
    if len(a) == len(b) == 1:
        b = dict(zip(a, b.values(), strict=True))
    sections = []
    for name in a | b:
        cards = _side_by_side(alignment, a.get(name, ()), b.get(name, ()))
        sections.append(Section(name, (), cards, changes=changes_table(cards)))
    return sections


def _cards_by_name(side: Analysis) -> dict[str, tuple[Card, ...]]:
    others = (section for section in side.sections if section.name and not section.figures)
    return {section.name: section.cards for section in others}


def _side_by_side(alignment: Alignment, a: Iterable[Card], b: Iterable[Card]) -> tuple[Card, ...]:
    """The topics that at least one side has an answer to."""
    sides = {"A": {card.topic: card for card in a}, "B": {card.topic: card for card in b}}
    shown = []
    for topic in sides["A"] | sides["B"]:
        missing = Card(topic, "", "Nothing of the kind was recorded.")
        cards = {side: by_topic.get(topic, missing) for side, by_topic in sides.items()}
        if any(card.headline for card in cards.values()):
            shown.append(_relinked(cards["A"], alignment.sides.a, alignment.positions["A"]))
            shown.append(_relinked(cards["B"], alignment.sides.b, alignment.positions["B"]))
    return tuple(shown)


def _relinked(card: Card, side: Side, positions: Mapping[int, int]) -> Card:
    def moved(cell: Cell) -> Cell:
        return cell if cell.step is None else cell._replace(step=positions[cell.step])

    rows = tuple(row._replace(cells=tuple(map(moved, row.cells))) for row in card.rows)
    chart = card.chart
    if isinstance(chart, Chart):
        marks = tuple(mark._replace(about=moved(mark.about)) for mark in chart.marks)
        chart = replace(chart, marks=marks)
    return replace(card, rows=rows, chart=chart, side=side, hint="")
