"""The overview of a recording: what was found, and a section for each model and method."""

from collections.abc import Callable, Iterator, Sequence

from graphscope.analysis.facts.compiles import remarks
from graphscope.analysis.facts.passes import skipped_names
from graphscope.analysis.operators import delegates_in
from graphscope.analysis.reports.parts import Alert, Overview, Section, dotted, first_alerts
from graphscope.analysis.reports.passes import passes_card
from graphscope.analysis.reports.sections import figures_table
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unchecked import unchecked
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import EMPTY_TRACE, counted, first_sentence, listed
from graphscope.model import Finding, Step
from graphscope.model.step import CACHE_HIT
from graphscope.model.traits import EXPORTS


def overview(
    timeline: Timeline,
    findings: Sequence[Finding],
    sections: Sequence[Section],
    model_of: Callable[[int], str | None],
) -> Overview:
    """`findings` are the gravest first. `model_of` names a step's model, if there are several."""
    grave = [finding for finding in findings if finding.severity != "note"]
    found = [
        _alert(finding, timeline.steps[finding.step], model_of(finding.step)) for finding in grave
    ]
    alerts = [*first_alerts(found, "more finding"), *_notes(timeline)]
    models = list(dict.fromkeys(section.model for section in sections if section.figures))
    models = models or _exported_models(timeline)
    return Overview(
        title=_title(timeline, models),
        facts=_facts(timeline),
        alerts=tuple(alerts),
        sections=tuple(sections),
        figures=figures_table(sections),
        passes=passes_card(timeline, len(models)),
    )


def _title(timeline: Timeline, models: Sequence[str | None]) -> str:
    if len(models) > 1:
        return counted(len(models), "model")
    return next(iter(models), None) or timeline.recording.model or "The lowering"


def _exported_models(timeline: Timeline) -> list[str | None]:
    stages = (step.index for step in timeline.children(None))
    exports = (index for index in stages if EXPORTS in timeline.traits(index))
    models = (timeline.programs[timeline.program(index)].model for index in exports)
    return list(dict.fromkeys(model for model in models if model is not None))


def _facts(timeline: Timeline) -> str:
    backends: dict[str, None] = {}
    for stage in timeline.children(None):
        backends.update((lowered.backend, None) for lowered in delegates_in(stage.after))
    steps = timeline.steps
    if len(steps) < 2:
        return dotted(*backends)
    changing = sum(timeline.changed(step.index) for step in steps)
    return dotted(*backends, f"{changing:,} of {len(steps):,} steps changed the graph")


def _alert(finding: Finding, step: Step, model: str | None) -> Alert:
    sentence, rest = first_sentence(finding.message)
    detail, _ = first_sentence(rest)
    if finding.advice:
        detail = f"{detail} {finding.advice}".strip()
    where = f"round {step.round}" if step.kind == "round" and step.round else step.name
    if model is not None:
        where = f"{where} of {model}"
    return Alert(
        finding.severity,
        Cell(sentence, step.index, next(iter(finding.nodes), None)),
        detail,
        Cell(where, step.index),
    )


def _notes(timeline: Timeline) -> Iterator[Alert]:
    """What limits the findings."""
    if not timeline.steps:
        yield Alert("note", Cell(EMPTY_TRACE))
    if skipped := [step for step in timeline.steps if step.skipped]:
        first = skipped[0]
        sentence = f"gs.skip left out {listed(skipped_names(skipped))}."
        detail = f"It skipped {counted(len(skipped), 'step')}, so this is not the usual lowering."
        yield Alert("note", Cell(sentence, first.index), detail, Cell(first.name, first.index))
    if hits := remarks(timeline, CACHE_HIT):
        step, remark = hits[0]
        sentence = f"{counted(len(hits), 'graph')} came from the cache, without running every pass."
        yield Alert("note", Cell(sentence, step.index), remark.detail, Cell(step.name, step.index))
    yield from unchecked(timeline)
