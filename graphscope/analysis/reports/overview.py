"""The overview of a lowering, and the same as Markdown."""

import re
from collections.abc import Iterator, Sequence

from graphscope.analysis.facts.compiles import remarks
from graphscope.analysis.facts.coverage import coverage
from graphscope.analysis.operators import delegates_in
from graphscope.analysis.reports.parts import Alert, Card, Overview
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import NO_STEPS, counted, duration, first_few, first_sentence
from graphscope.model import SEVERITIES, Finding, Step
from graphscope.model.step import CACHE_HIT
from graphscope.model.text import visible

MOST_ALERTS = 6
_MOST_STAGES = 8
_LONGEST_DETAIL = 160


def overview(timeline: Timeline, findings: Sequence[Finding], cards: Sequence[Card]) -> Overview:
    steps, tops = timeline.steps, timeline.children(None)
    backends = dict.fromkeys(each.backend for step in tops for each in delegates_in(step.after))
    changing = sum(timeline.changed(step.index) for step in steps)
    facts = [
        *backends,
        *[f"{changing:,} of {len(steps):,} steps changed the graph"] * (len(steps) > 1),
    ]
    grave = sorted((f for f in findings if f.severity != "note"), key=_gravity)
    alerts = [_alert(finding, steps[finding.step]) for finding in grave[:MOST_ALERTS]]
    if (more := len(grave) - MOST_ALERTS) > 0:
        alerts.append(Alert("note", Cell(f"{counted(more, 'more finding')}."), "", Cell("")))
    if not steps:
        alerts.append(
            Alert("note", Cell(f"This trace has {NO_STEPS}.".replace("`", "")), "", Cell(""))
        )
    if hits := remarks(timeline, CACHE_HIT):
        step, remark = hits[0]
        sentence = f"{counted(len(hits), 'graph')} came from the cache, without running every pass."
        alerts.append(
            Alert("note", Cell(sentence, step.index), remark.detail, Cell(step.name, step.index))
        )
    if any(check.kind == "values" for check in timeline.recording.checks):
        alerts.append(_coverage(timeline))
    slowest = sorted(tops, key=lambda step: -step.seconds)[:_MOST_STAGES]
    stages = ((Cell(step.name, step.index), _outcome(step)) for step in tops if step in slowest)
    title = timeline.recording.model or "The lowering"
    return Overview(title, " · ".join(facts), tuple(alerts), tuple(stages), tuple(cards))


def _coverage(timeline: Timeline) -> Alert:
    checked, changing, reasons = coverage(timeline)
    sentence = f"Values were checked in {checked:,} of {counted(changing, 'changing step')}."
    why = [
        f"{reason.rstrip('.')} ({counted(count, 'step')})"
        for reason, count in reasons.most_common()
    ]
    return Alert(
        "note", Cell(sentence), f"The others were not: {first_few(why)}" if why else "", Cell("")
    )


def _gravity(finding: Finding) -> tuple[int, bool]:
    """The delegation card says again what stayed outside."""
    return SEVERITIES.index(finding.severity), finding.rule == "not-delegated"


def _alert(finding: Finding, step: Step) -> Alert:
    sentence, rest = first_sentence(finding.message)
    detail = first_sentence(rest)[0]
    return Alert(
        finding.severity,
        Cell(sentence, step.index, next(iter(finding.nodes), None)),
        detail if len(detail) <= _LONGEST_DETAIL else "",
        Cell(
            f"round {step.round}" if step.kind == "round" and step.round else step.name, step.index
        ),
    )


def _outcome(step: Step) -> str:
    nodes = sum(len(level.nodes) for _, level in step.after.graphs()) if step.after else 0
    words = (step.error and "raised", nodes and counted(nodes, "node"))
    return " · ".join(word for word in (*words, step.seconds and duration(step.seconds)) if word)


def markdown(shown: Overview) -> str:
    return "\n".join(_lines(shown)) + "\n"


def _lines(shown: Overview) -> Iterator[str]:
    yield from (f"## {literal(shown.title)}", "", literal(shown.facts))
    yield from [""] * bool(shown.alerts)
    for severity, sentence, detail, where in shown.alerts:
        place = f" (step {where.step}, {where.text})" if where.text else ""
        yield f"- **{severity}**: {literal(f'{sentence.text} {detail}'.strip() + place)}"
    if shown.stages:
        yield ""
        yield " → ".join(literal(f"{cell.text} ({outcome})") for cell, outcome in shown.stages)
    for card in shown.cards:
        title = card.topic.capitalize() + f" of {card.side}" * bool(card.side)
        headline = f"**{literal(card.headline)}** " if card.headline else ""
        yield from ("", f"### {title}", "", headline + literal(card.caption))
        yield from [""] * bool(card.rows)
        for first, *others in (row.cells for row in card.rows):
            yield f"- {literal(first.text)}: {' — '.join(literal(cell.text) for cell in others)}"
        yield from ("", literal(card.note)) if card.note else ()


def literal(text: str) -> str:
    """An underscore inside a word is no emphasis. `@` and `#` would link on a pull request."""
    special = r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )"
    escaped = re.sub(special, r"\\\g<0>", visible(text))
    return re.sub(r"[@#]|:(?=//)|(?<=www)\.", lambda found: f"`{found[0]}`", escaped)
