"""The overview of a comparison: each card of A beside that of B, for each model and method."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.differences.search import Disparity, shown_results
from graphscope.analysis.facts.model_names import UNNAMED
from graphscope.analysis.reports.overview import MOST_ALERTS
from graphscope.analysis.reports.parts import Alert, Card, Overview, Section
from graphscope.analysis.reports.questions import question_cards
from graphscope.analysis.reports.sections import figures_table
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.wording import counted


def compared_overview(alignment: Alignment, found: Sequence[Disparity]) -> Overview:
    """Its links lead into the pairs of steps."""
    steps = alignment.analysis.steps
    alerts = []
    for disparity in found[:MOST_ALERTS]:
        position = disparity.position
        where = Cell("") if position is None else Cell(steps[position].name, position)
        alerts.append(Alert("note", Cell(disparity.message, position), where=where))
    if (more := len(found) - MOST_ALERTS) > 0:
        alerts.append(Alert("note", Cell(f"{counted(more, 'smaller difference')}.")))
    sections = []
    for results in shown_results(alignment):
        sections += [_method_section(alignment, results, pair) for pair in results.methods]
    sections += _other_sections(alignment)
    sections = [section for section in sections if section.cards] or [Section("", (), ())]
    if alignment.first_difference is not None:
        facts = f"the graphs first differ at {steps[alignment.first_difference].name}"
    elif found:
        facts = "the results differ, in no step that was recorded"
    else:
        facts = "no difference"
    return Overview("A against B", facts, tuple(alerts), tuple(sections), figures_table(sections))


def _method_section(alignment: Alignment, results: ResultPair, pair: MethodPair) -> Section:
    cards_a = question_cards(pair.a) if pair.a else ()
    cards_b = question_cards(pair.b) if pair.b else ()
    name = pair.name or UNNAMED
    if pair.a is None or pair.b is None:
        name += f" (only in {'A' if pair.a else 'B'})"
    return Section(
        name=name,
        stages=(),
        cards=_side_by_side(alignment, cards_a, cards_b),
        model=pair.model,
        method=pair.method if pair.is_one_of_several else None,
        steps=tuple(alignment.stages_of(results)),
        figures=tuple(facts.figures for facts in pair.sides),
    )


def _other_sections(alignment: Alignment) -> list[Section]:
    """Those of `torch.compile` and the FX partitioners, which pair up by their names."""
    a, b = _cards_by_name(alignment.a), _cards_by_name(alignment.b)
    if len(a) == len(b) == 1:
        b = dict(zip(a, b.values(), strict=True))
    return [
        Section(name, (), _side_by_side(alignment, a.get(name, ()), b.get(name, ())))
        for name in a | b
    ]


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
            for side, card in cards.items():
                shown.append(_relinked(card, side, alignment.positions[side]))
    return tuple(shown)


def _relinked(card: Card, side: str, positions: Mapping[int, int]) -> Card:
    def moved(cell: Cell) -> Cell:
        return cell if cell.step is None else cell._replace(step=positions[cell.step])

    rows = tuple(row._replace(cells=tuple(map(moved, row.cells))) for row in card.rows)
    chart = card.chart
    if chart is not None:
        marks = tuple(mark._replace(about=moved(mark.about)) for mark in chart.marks)
        chart = replace(chart, marks=marks)
    return replace(card, rows=rows, chart=chart, side=side)
