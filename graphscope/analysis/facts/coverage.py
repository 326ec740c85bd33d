"""How many of the steps that changed a graph had their values checked."""

from collections import Counter
from typing import NamedTuple

from graphscope.analysis.facts.links import Answers, links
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
    answers = Answers(timeline, links(timeline))
    changing = [step for step in timeline.steps if timeline.changed(step.index)]
    reasons: Counter[str] = Counter()
    for step in changing:
        missed = [check for check in answers.of(step) if check.outcome == "not checked"]
        if missed:
            reasons[why_not(missed[0])] += 1
    return Coverage(len(changing) - reasons.total(), len(changing), reasons)


def why_not(check: Check) -> str:
    """The reason of one that was not checked, as a phrase."""
    said, _ = first_sentence(check.said)
    return (check.detail or said).rstrip(".")
