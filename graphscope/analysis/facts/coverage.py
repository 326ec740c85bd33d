"""How many of the steps that changed a graph had their values checked."""

from collections import Counter
from typing import NamedTuple

from graphscope.analysis.timeline import Timeline
from graphscope.model import Step
from graphscope.model.traits import SPLITS


class Coverage(NamedTuple):
    checked: int
    changing: int
    """Those that were given a graph, and ended. An export of a module has nothing to compare."""
    reasons: Counter[str]
    """Why the others were not."""


def coverage(timeline: Timeline) -> Coverage:
    checks = [check for check in timeline.recording.checks if check.kind == "values"]
    failed = {check.step: check.detail for check in checks if check.outcome == "not checked"}
    tried = {check.step for check in checks}
    steps = [
        step.index
        for step in timeline.steps
        if step.before and not step.error and timeline.changed(step.index)
        if step.kind == "round" or SPLITS not in step.traits  # Its tags are in no live graph.
    ]
    reasons = Counter(
        failed.get(index, _untried(timeline.steps[index])).partition(" (the ")[0]
        for index in steps
        if index in failed or index not in tried
    )
    return Coverage(len(steps) - reasons.total(), len(steps), reasons)


def _untried(step: Step) -> str:
    return (
        "a partitioner's query is not compared" if step.kind == "query" else "the cause is unknown"
    )
