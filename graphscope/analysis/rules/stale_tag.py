"""The rule `stale-delegation-tag`: a tag outside any delegate while no round is running."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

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
    judged = [
        segment
        for segment in (*_up_to_rounds(timeline), *segments(timeline))
        if not any(s.kind in PARTITIONING for s in timeline.ancestors(segment.steps[0].index))
    ]
    tagged = appearing(timeline, scan)

    def test(change: Change) -> Sequence[Fault]:
        """A new node that was given a stale node's meta does not have a fault of its own."""
        faults = list(tagged(change))
        stale = {fault.key for fault in scan(change.before)} if faults else set()
        if not stale or timeline.lineage is None:
            return faults
        old = all_ids(change.before)
        return [f for f in faults if f.key not in stale or origins(f.ids, timeline.lineage, old)]

    for step, group in by_step(blame(timeline, test, within=judged, whole=PARTITIONING)):
        faults = [each.fault for each in group]
        if step.kind == "round":
            yield _left_by_round(timeline, step, faults)
        elif step.kind not in PARTITIONING:
            yield _put_by_pass(timeline, step, faults)
    for step, faults in inherited(timeline, scan):
        if delegates_in(step.before):
            placed = _placed(faults, ", outside any delegate")
            message = f"The graph given to {step.name} already had {placed}"
            yield Finding(STALE_TAG.name, "warning", step.index, nodes_of(faults), message)


def _tags(graph: Graph) -> Iterator[Fault]:
    return (
        Fault(node.tag, (node.name,)) for node in graph.nodes if node.delegation_tag is not None
    )


def _up_to_rounds(timeline: Timeline) -> Iterator[Segment]:
    """A round wipes the tags that it takes for its own, so a stage is also judged before each."""
    for step in timeline.steps:
        if step.delegates and step.parent is not None:
            stage = timeline.steps[step.parent]
            earlier = tuple(s for s in timeline.children(stage.index) if s.index < step.index)
            passes = [s for s in earlier if s.kind not in PARTITIONING and s.before is not s.after]
            for segment in by_method(stage.before, step.before, (step,)) if passes else ():
                yield Segment(segment.method, segment.before, segment.after, earlier)


def _left_by_round(timeline: Timeline, step: Step, faults: list[Fault]) -> Finding:
    following = _next_round(timeline, step)
    taken = following is not None and _claims(timeline, following, faults)[0]
    ending = f"round {step.round}" if step.round else "its round"
    message = (
        f"{who(timeline, step)} ended {ending} with tags outside any delegate. "
        f"It left {_placed(faults)} {_consequence(following, taken)}."
    )
    return Finding(
        STALE_TAG.name, "error" if taken else "warning", step.index, nodes_of(faults), message
    )


def _put_by_pass(timeline: Timeline, step: Step, faults: list[Fault]) -> Finding:
    ended = [each for each in timeline.behind(step.index) if each.delegates]
    delegates = delegates_in(step.after)
    following = _next_round(timeline, step)
    taken, shared = _claims(timeline, following, faults) if following else (False, False)
    used = {lowered.tag for lowered in delegates}
    reused = any(fault.key in used for fault in faults)
    # A pass may tag nodes on purpose, for a partitioner that only collects them.
    severity: Severity = "warning"
    if taken:
        severity = "error" if shared or reused else "note"
    if ended or delegates:
        last = ended[-1].round if ended else None
        when = f" after {f'round {last}' if last else 'a round'} had ended"
    else:
        when = " before any round"
    message = f"{who(timeline, step)} put {_placed(faults, when)} {_consequence(following, taken)}."
    return Finding(STALE_TAG.name, severity, step.index, nodes_of(faults), message)


def _next_round(timeline: Timeline, step: Step) -> Step | None:
    later = (s for s in timeline.steps[step.index + 1 :] if s.delegates)
    return next((s for s in later if timeline.follows(s.index, step.index)), None)


def _claims(timeline: Timeline, round_: Step, faults: list[Fault]) -> tuple[bool, bool]:
    """Whether a round has a partition under one of the tags, and whether it put ops there too."""
    tags = {fault.key for fault in faults}
    children = timeline.children(round_.index)
    shared = False
    for step in children:
        if step.kind == "tagging" and step.before and step.after:
            old = {path: node.tag for path, node in step.before.walk()}
            shared |= any(
                node.tag in tags and node.operator is not None and old.get(path) != node.tag
                for path, node in step.after.walk()
            )
    return shared or any(step.tag in tags for step in children), shared


def _consequence(following: Step | None, taken: bool) -> str:
    if following is None or not taken:
        return "A later round that uses the same name would take such a tag for one of its own"
    number = f"Round {following.round}" if following.round else "The next round"
    return f"{number} ({following.name}) took such a tag for one of its own"


def _placed(faults: list[Fault], ending: str = "") -> str:
    by_tag: dict[object, list[str]] = defaultdict(list)
    for fault in faults:
        by_tag[fault.key] += fault.nodes
    texts = [f"delegation_tag {tag!r} on {listed(at)}" for tag, at in by_tag.items()]
    return first_few(texts, ending)


STALE_TAG = Rule(
    name="stale-delegation-tag",
    test=stale_tag,
    manual="findings.md#stale-delegation-tag",
    advice="Remove `delegation_tag` from the meta of every node that stays outside.",
)
