"""How many of the steps that changed a graph had their values checked."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graphscope.analysis.facts.links import kind_owed, links, stage_of
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_sentence
from graphscope.model import Check


class Coverage(NamedTuple):
    checked: int
    changing: int
    """All steps that changed a graph."""
    reasons: Counter[str]
    """Why the others were not checked."""


def coverage(timeline: Timeline) -> Coverage:
    missed = _missed(timeline, links(timeline))
    changing = [step for step in timeline.steps if timeline.changed(step.index)]
    reasons: Counter[str] = Counter()
    for step in changing:
        kind = kind_owed(step)
        if (check := missed.get((kind, _place(timeline, kind, step.index)))) is not None:
            reasons[why_not(check)] += 1
    return Coverage(len(changing) - reasons.total(), len(changing), reasons)


def why_not(check: Check) -> str:
    """The reason of one that was not checked, as a phrase."""
    said, _ = first_sentence(check.said)
    return (check.detail or said).rstrip(".")


def _missed(timeline: Timeline, checks: Sequence[Check]) -> dict[tuple[str, int], Check]:
    return {
        (check.kind, _place(timeline, check.kind, check.step)): check
        for check in checks
        if check.outcome == "not checked"
    }


def _place(timeline: Timeline, kind: str, index: int) -> int:
    return index if kind == "values" else stage_of(timeline, index)
