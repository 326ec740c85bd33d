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
    tried = {check.step for check in checks}
    failed = {check.step: check for check in checks if check.outcome == "not checked"}
    changing = [step for step in timeline.steps if _needs_check(timeline, step)]
    reasons: Counter[str] = Counter()
    for step in changing:
        if step.index in failed:
            reasons[failed[step.index].detail or failed[step.index].said] += 1
        elif step.index not in tried:
            reasons[_why_not_tried(step, timeline.recording.interrupted)] += 1
    return Coverage(len(changing) - reasons.total(), len(changing), reasons)


def _needs_check(timeline: Timeline, step: Step) -> bool:
    if step.before is None or step.error:
        return False
    if SPLITS in step.traits and step.kind != "round":  # Its tags are in no live graph.
        return False
    return timeline.changed(step.index)


def _why_not_tried(step: Step, interrupted: bool) -> str:
    if step.kind == "query":
        return "a partitioner's query is not compared"
    if interrupted:
        return "the recording was interrupted"
    if step.gaps:
        return "part of the step could not be recorded or checked"
    return "the cause is unknown"
