"""The sections of an overview: one for each method of each model, which are never mixed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphscope.analysis.facts import compiles
from graphscope.analysis.facts.model_names import UNNAMED
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.figures import Figures, MethodFacts
from graphscope.analysis.programs import part
from graphscope.analysis.reports.compile_cards import compile_cards, partitions_card
from graphscope.analysis.reports.overlays import Overlay
from graphscope.analysis.reports.parts import Card, Section, Stage, dotted
from graphscope.analysis.reports.questions import question_cards
from graphscope.analysis.reports.tables import UNKNOWN, Cell, Table, TableRow
from graphscope.analysis.reports.unanswered import ADVICE, after_failure, unanswered
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted, decibels, duration
from graphscope.model import Step
from graphscope.model.traits import COMPILES_FRAME

_MOST_STAGES = 8
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "delegates": ("delegates", "{:,}".format),
    "ops_delegated": ("ops delegated", "{:,}".format),
    "ops_outside": ("ops outside", "{:,}".format),
    "bytes": ("size", byte_size),
    "arena_bytes": ("arena", byte_size),
    "scratch_bytes": ("scratch", byte_size),
    "sqnr": ("SQNR", decibels),
    "seconds": ("time", duration),
    "ticks": ("ticks", "{:,}".format),
}
"""For each field of Figures, its heading and how it is written."""

Overlays = Mapping[int, Mapping[str, Overlay]]


def sections(
    timeline: Timeline, methods: Sequence[MethodFacts], overlays: Overlays
) -> tuple[Section, ...]:
    """A method that nothing is known of has none. A recording of such methods gets advice."""
    found = [_method_section(facts, overlays) for facts in methods if has_answer(facts)]
    found += _other_sections(timeline, methods)
    all_stages = _stages(timeline.children(None))
    if len(found) == 1:
        return (replace(found[0], stages=all_stages),)
    if not found:
        failed = next((stage for stage in timeline.children(None)[-1:] if stage.error), None)
        advice = (after_failure(unanswered(topic), failed) for topic in ADVICE)
        return (Section("", all_stages, tuple(advice) if timeline.steps else ()),)
    return tuple(found)


def has_answer(facts: MethodFacts) -> bool:
    is_lowered = facts.figures.delegates is not None or facts.left_out is not None
    return is_lowered or facts.accuracy is not None


def owner_name(owner: Owner) -> str:
    """`Net`, or `Net · decode` for one of several methods."""
    return dotted(owner.model, owner.method if owner.prefix else None) or UNNAMED


def _method_section(facts: MethodFacts, overlays: Overlays) -> Section:
    owner = facts.owner
    cards = question_cards(facts)
    return Section(
        name=owner_name(owner),
        stages=_stages(owner.stages, owner.method),
        cards=cards,
        model=owner.model,
        method=owner.method if owner.prefix else None,
        steps=tuple(stage.index for stage in owner.stages),
        worst=_worst_nodes(cards, overlays),
        figures=(facts.figures,),
    )


def _worst_nodes(cards: Iterable[Card], overlays: Overlays) -> dict[str, Cell]:
    """The first node that each card names, on a graph that has the card's figures."""
    worst: dict[str, Cell] = {}
    for card in cards:
        for row in card.rows:
            link = row.cells[0]
            if link.step is not None and card.topic in overlays.get(link.step, {}):
                worst[card.topic] = link
                break
    return worst


def _other_sections(timeline: Timeline, methods: Sequence[MethodFacts]) -> list[Section]:
    """One for all that `torch.compile` did, and one for each program that was split as FX."""
    compiled = list(compile_cards(timeline))
    found = []
    for split in compiles.splits(timeline):
        card = partitions_card(split)
        if any(COMPILES_FRAME in step.traits for step in timeline.around(split.step.index)):
            compiled.append(card)
        else:
            found.append(_split_section(timeline, split.step, card, methods))
    if not compiled:
        return found
    outermost = (timeline.around(frame.index)[-1] for frame in compiles.frames(timeline))
    stages = list(dict.fromkeys(outermost))
    indices = tuple(stage.index for stage in stages)
    name = "torch.compile" if stages else "Inductor"
    return [Section(name, _stages(stages), tuple(compiled), steps=indices), *found]


def _split_section(
    timeline: Timeline, tagging: Step, card: Card, methods: Sequence[MethodFacts]
) -> Section:
    stage = timeline.around(tagging.index)[-1]
    model = next((facts.owner.model for facts in methods if stage in facts.owner.stages), None)
    name = dotted(model, tagging.name)
    return Section(name, _stages([stage]), (card,), model=model, steps=(stage.index,))


def _stages(steps: Sequence[Step], method: str | None = None) -> tuple[Stage, ...]:
    """The slowest few, in order. With a `method`, only its nodes are counted."""
    slowest = set(sorted(steps, key=lambda step: -step.seconds)[:_MOST_STAGES])
    shown = (step for step in steps if step in slowest)
    return tuple(Stage(Cell(step.name, step.index), _outcome(step, method)) for step in shown)


def _outcome(step: Step, method: str | None) -> str:
    graph = step.after if method is None else part(step.after, method).graph
    words = []
    if step.error:
        words.append("raised")
    if graph is not None:
        nodes = sum(len(level.nodes) for _, level in graph.graphs())
        words.append(counted(nodes, "node"))
    if step.seconds:
        words.append(duration(step.seconds))
    return dotted(*words)


def figures_table(shown: Sequence[Section]) -> Table | None:
    """A row for each section, with a column for each figure that is known of any. None for one."""
    if len(shown) < 2:
        return None
    every = [figures for section in shown for figures in section.figures]
    known = [name for name in _COLUMNS if any(getattr(f, name) is not None for f in every)]
    if not any(figures.scratch_bytes for figures in every):
        known = [name for name in known if name != "scratch_bytes"]
    rows = []
    for section in shown:
        cells = [Cell(section.name), *(Cell(_written(section.figures, name)) for name in known)]
        rows.append(TableRow(tuple(cells), section.model, section.method))
    headings = [heading for name, (heading, _) in _COLUMNS.items() if name in known]
    return Table("Figures", ("model", *headings), tuple(rows))


def _written(sides: Iterable[Figures], name: str) -> str:
    """One figure, or in a comparison `A → B` where the two differ."""
    _, write = _COLUMNS[name]
    values = (getattr(figures, name) for figures in sides)
    texts = (UNKNOWN if value is None else write(value) for value in values)
    return " → ".join(dict.fromkeys(texts))
