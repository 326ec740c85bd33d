"""How many of the steps that changed a graph had their values checked."""

from collections import Counter
from typing import NamedTuple

from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Step
from graphscope.model.traits import SPLITS

NO_GRAPH_BEFORE = "there is no graph before it to compare with"


class Coverage(NamedTuple):
    checked: int
    changing: int
    """All steps that changed a graph."""
    reasons: Counter[str]
    """Why the others were not checked."""


def coverage(timeline: Timeline) -> Coverage:
    checks = [check for check in timeline.recording.checks if check.kind == "values"]
    tried = {check.step for check in checks}
    failed = {check.step: check for check in checks if check.outcome == "not checked"}
    changing = [step for step in timeline.steps if timeline.changed(step.index)]
    reasons: Counter[str] = Counter()
    for step in changing:
        if reason := _why_beyond_comparing(step):
            reasons[reason] += 1
        elif step.index in failed:
            reasons[failed[step.index].detail or failed[step.index].said] += 1
        elif step.index not in tried:
            reasons[_why_not_tried(step, timeline.recording.interrupted)] += 1
    return Coverage(len(changing) - reasons.total(), len(changing), reasons)


def generates_kernels(step: Step) -> bool:
    return step.kind == "pass" and _has_kernels(step.after) and not _has_kernels(step.before)


def _has_kernels(graph: Graph | None) -> bool:
    if graph is None:
        return False
    partitions = (part for _, level in graph.graphs() for part in level.partitions.values())
    return any(partition.kernel for partition in partitions)


def _why_beyond_comparing(step: Step) -> str | None:
    if step.error:
        return "it did not finish"
    if step.before is None:
        return NO_GRAPH_BEFORE
    if SPLITS in step.traits and step.kind != "round":
        return "it only says where to split the graph"
    if generates_kernels(step):
        return "generated kernels are not run"
    return None


def _why_not_tried(step: Step, interrupted: bool) -> str:
    if step.kind == "query":
        return "a partitioner's query is not compared"
    if interrupted:
        return "the recording was interrupted"
    if step.gaps:
        return "part of the step could not be recorded or checked"
    return "the cause is unknown"
