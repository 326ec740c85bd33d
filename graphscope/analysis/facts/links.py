"""The links from the eager model to what really runs, each with its check or why it has none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from graphscope.analysis.facts.settled import settled
from graphscope.analysis.timeline import Timeline
from graphscope.model import Check, Graph, Step
from graphscope.model.traits import COMPILES_FRAME, EMITS, SPLITS

_KINDS = ("eager", "values", "runtime", "final")
"""In the order of the chain."""
_NO_GRAPH_BEFORE = "there is no graph before it to compare with"
_NOT_FINISHED = "that takes a to_executorch inside the recording"


def links(timeline: Timeline) -> list[Check]:
    """In step order. A recording without `verify` owes no answer, and so has none."""
    made = [check for check in timeline.recording.checks if _is_link(check)]
    if not made:
        return []
    checked_steps: dict[str, set[int]] = defaultdict(set)
    for check in made:
        checked_steps[check.kind].add(check.step)
    found = [
        *settled(timeline, made),
        *_missing_steps(timeline, Answers(timeline, made)),
        *_missing_delegates(timeline, checked_steps["runtime"]),
        *_missing_last_ends(timeline, checked_steps["final"]),
    ]
    return sorted(found, key=lambda check: (check.step, _KINDS.index(check.kind)))


def _is_link(check: Check) -> bool:
    """A check of one hazard stands beside that of its link."""
    return check.kind != "types" and check.cause is None


class Answers:
    """Finds the checks that say whether a changing step kept the values."""

    def __init__(self, timeline: Timeline, checks: Iterable[Check]) -> None:
        self._timeline = timeline
        self._on_step: dict[tuple[str, int], list[Check]] = defaultdict(list)
        self._in_stage: dict[tuple[str, int], list[Check]] = defaultdict(list)
        for check in checks:
            self._on_step[check.kind, check.step].append(check)
            self._in_stage[check.kind, _stage_of(timeline, check.step)].append(check)

    def of(self, step: Step) -> list[Check]:
        kind = _kind_owed(step)
        own = self._on_step[kind, step.index] or self._on_step["final", step.index]
        if own or kind == "values":
            return own
        return self._in_stage[kind, _stage_of(self._timeline, step.index)]


def _kind_owed(step: Step) -> Literal["eager", "values", "final"]:
    if step.before is None:
        return "eager"
    return "final" if _generates_kernels(step) else "values"


def _generates_kernels(step: Step) -> bool:
    return step.kind == "pass" and _has_kernels(step.after) and not _has_kernels(step.before)


def _has_kernels(graph: Graph | None) -> bool:
    if graph is None:
        return False
    partitions = (part for _, level in graph.graphs() for part in level.partitions.values())
    return any(partition.kernel for partition in partitions)


def _stage_of(timeline: Timeline, index: int) -> int:
    """An end is checked once for a whole outermost step, and on any step inside it."""
    return timeline.around(index)[-1].index


def _missing_steps(timeline: Timeline, answers: Answers) -> Iterator[Check]:
    for step in timeline.steps:
        if timeline.changed(step.index) and not answers.of(step):
            yield Check(step.index, _kind_owed(step), "not checked", _why_not_tried(timeline, step))


def _missing_delegates(timeline: Timeline, ran: set[int]) -> Iterator[Check]:
    """Delegates are run in the runtime only as parts of a finished program."""
    finished = [index for index in ran if EMITS in timeline.traits(index)]
    for step in timeline.steps:
        if step.kind != "preprocess" or step.error:
            continue
        if not any(timeline.same_lowering(index, step.index) for index in finished):
            yield Check(step.index, "runtime", "not checked", _NOT_FINISHED, part="its delegate")


def _missing_last_ends(timeline: Timeline, checked: set[int]) -> Iterator[Check]:
    checked_stages = {_stage_of(timeline, index) for index in checked}
    for step in timeline.steps:
        traits = timeline.traits(step.index)
        is_end = EMITS in traits or COMPILES_FRAME in traits
        if is_end and step.after and _stage_of(timeline, step.index) not in checked_stages:
            yield Check(step.index, "final", "not checked", _why_no_check(timeline, step))


def _why_not_tried(timeline: Timeline, step: Step) -> str:
    if step.error is None:
        if step.before is None:
            return _NO_GRAPH_BEFORE
        if SPLITS in step.traits and step.kind != "round":
            return "it only says where to split the graph"
        if step.kind == "query":
            return "a partitioner's query is not compared"
    return _why_no_check(timeline, step)


def _why_no_check(timeline: Timeline, step: Step) -> str:
    if step.error:
        return "it did not finish"
    if timeline.recording.interrupted:
        return "the recording was interrupted"
    if step.gaps:
        return "part of the step could not be recorded or checked"
    return "the cause is unknown"
