"""The rule `stale-delegation-tag`: a tag outside any delegate while no round is running."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.blame.search import (
    Change,
    Fault,
    appearing,
    blame,
    by_step,
    inherited,
    nodes_of,
    scanning,
)
from graphscope.analysis.blame.segments import Segment, by_method, segments
from graphscope.analysis.lineage import all_ids, origins
from graphscope.analysis.operators import delegates_in
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Severity, Step

PARTITIONING = ("round", "query", "tagging", "preprocess")
"""The steps inside which tags are in use."""


def stale_tag(timeline: Timeline) -> Iterator[Finding]:
    scan = scanning(_tags, delegates=False)
    candidates = (*_up_to_rounds(timeline), *segments(timeline))
    judged = [segment for segment in candidates if not _is_in_partitioning(timeline, segment)]
    newly_tagged = appearing(timeline, scan)

    def test(change: Change) -> Sequence[Fault]:
        """A new node that was given a stale node's meta does not have a fault of its own."""
        faults = list(newly_tagged(change))
        if not faults or timeline.lineage is None:
            return faults
        stale_tags = {fault.key for fault in scan(change.before)}
        if not stale_tags:
            return faults
        old_ids = all_ids(change.before)
        return [
            fault
            for fault in faults
            if fault.key not in stale_tags or origins(fault.ids, timeline.lineage, old_ids)
        ]

    for group in by_step(blame(timeline, test, within=judged, whole=PARTITIONING)):
        if group.step.kind == "round":
            yield _left_by_round(timeline, group.step, group.faults)
        elif group.step.kind not in PARTITIONING:
            yield _put_by_pass(timeline, group.step, group.faults)
    for step, faults in inherited(timeline, scan):
        if delegates_in(step.before):
            placed = _placed(faults, ", outside any delegate")
            message = f"The graph given to {step.name} already had {placed}"
            yield Finding(STALE_TAG.name, "warning", step.index, nodes_of(faults), message)


def _tags(graph: Graph) -> Iterator[Fault]:
    for node in graph.nodes:
        if node.delegation_tag is not None:
            yield Fault(node.tag, (node.name,))


def _is_in_partitioning(timeline: Timeline, segment: Segment) -> bool:
    return any(outer.kind in PARTITIONING for outer in timeline.ancestors(segment.steps[0].index))


def _up_to_rounds(timeline: Timeline) -> Iterator[Segment]:
    """A round wipes the tags that it takes for its own, so a stage is also judged before each."""
    for round_ in timeline.steps:
        if not round_.delegates or round_.parent is None:
            continue
        stage = timeline.steps[round_.parent]
        earlier = tuple(
            step for step in timeline.children(stage.index) if step.index < round_.index
        )
        if any(step.kind not in PARTITIONING and step.before is not step.after for step in earlier):
            for segment in by_method(stage.before, round_.before, (round_,)):
                yield replace(segment, steps=earlier)


def _left_by_round(timeline: Timeline, step: Step, faults: list[Fault]) -> Finding:
    taker = _taker(timeline, step, {fault.key for fault in faults})
    ending = f"round {step.round}" if step.round else "its round"
    message = (
        f"{who(timeline, step)} ended {ending} with tags outside any delegate. "
        f"It left {_placed(faults)} {_consequence(taker)}."
    )
    severity: Severity = "error" if taker else "warning"
    return Finding(STALE_TAG.name, severity, step.index, nodes_of(faults), message)


def _put_by_pass(timeline: Timeline, step: Step, faults: list[Fault]) -> Finding:
    tags = {fault.key for fault in faults}
    taker = _taker(timeline, step, tags)
    is_a_delegates_tag = any(lowered.tag in tags for lowered in delegates_in(step.after))
    severity: Severity
    if taker is None:
        severity = "warning"
    elif is_a_delegates_tag or _puts_ops_under(timeline, taker, tags):
        severity = "error"
    else:
        # A pass may tag nodes on purpose, for a partitioner that only collects them.
        severity = "note"
    placed = _placed(faults, f" {_when(timeline, step)}")
    message = f"{who(timeline, step)} put {placed} {_consequence(taker)}."
    return Finding(STALE_TAG.name, severity, step.index, nodes_of(faults), message)


def _when(timeline: Timeline, step: Step) -> str:
    rounds = [earlier for earlier in timeline.behind(step.index) if earlier.delegates]
    if rounds and rounds[-1].round:
        return f"after round {rounds[-1].round} had ended"
    if rounds or delegates_in(step.after):
        return "after a round had ended"
    return "before any round"


def _taker(timeline: Timeline, step: Step, tags: set[Hashable]) -> Step | None:
    """The next round after a step, if that has a partition under one of the tags."""
    for later in timeline.steps[step.index + 1 :]:
        if later.delegates and timeline.follows(later.index, step.index):
            compiles_one = any(child.tag in tags for child in timeline.children(later.index))
            return later if compiles_one or _puts_ops_under(timeline, later, tags) else None
    return None


def _puts_ops_under(timeline: Timeline, round_: Step, tags: set[Hashable]) -> bool:
    """Whether a round's own partitioner gave an op one of the tags."""
    for step in timeline.children(round_.index):
        if step.kind == "tagging" and step.before and step.after:
            old_tags = {path: node.tag for path, node in step.before.walk()}
            for path, node in step.after.walk():
                if node.operator and node.tag in tags and old_tags.get(path) != node.tag:
                    return True
    return False


def _consequence(taker: Step | None) -> str:
    if taker is None:
        return "A later round that uses the same name would take such a tag for one of its own"
    number = f"Round {taker.round}" if taker.round else "The next round"
    return f"{number} ({taker.name}) took such a tag for one of its own"


def _placed(faults: list[Fault], ending: str = "") -> str:
    by_tag: dict[object, list[str]] = defaultdict(list)
    for fault in faults:
        by_tag[fault.key] += fault.nodes
    texts = [f"delegation_tag {tag!r} on {listed(paths)}" for tag, paths in by_tag.items()]
    return first_few(texts, ending)


STALE_TAG = Rule(
    name="stale-delegation-tag",
    test=stale_tag,
    manual="findings.md#stale-delegation-tag",
    advice="Remove `delegation_tag` from the meta of every node that stays outside.",
)
