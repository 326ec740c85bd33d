"""The rule `lost-mutation`: a write vanished, or a written buffer went to a delegate as data."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from graphscope.analysis.blame.search import Blame, BlameGroup, Change, Fault, blame, by_step
from graphscope.analysis.blame.segments import Segment
from graphscope.analysis.facts.user_io import user_io_reader
from graphscope.analysis.facts.writes import State, Uses, uses
from graphscope.analysis.operators import is_planned
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Severity, Step
from graphscope.model.traits import KEEPS_STATE

STATISTICS = ("num_batches_tracked", "running_mean", "running_var")
"""A batch norm stops updating these when it is folded, or switched to inference."""


class Handover(NamedTuple):
    """The key of a fault by which a delegate gets a written buffer."""

    state: State


def lost_mutation(timeline: Timeline) -> Iterator[Finding]:
    read_user_io = user_io_reader(timeline)

    @cache
    def states(graph: Graph, segment: Segment) -> dict[State, Uses]:
        return uses(graph, read_user_io(graph, segment.before, segment.steps[0]))

    def test(change: Change) -> Iterator[Fault]:
        old = states(change.before, change.segment)
        written = {state: was for state, was in old.items() if was.written}
        if written:
            yield from _faults(change, written, states(change.after, change.segment))

    lost = []
    handed_over = []
    for blamed in blame(timeline, test):
        if not isinstance(blamed.fault.key, Handover):
            lost.append(blamed)
        elif not _wanted(timeline, blamed):
            handed_over.append(blamed)
    for group in by_step(lost):
        message = f"{who(timeline, group.step)} lost {first_few(group.texts)}"
        yield Finding(LOST_MUTATION.name, group.severity, group.step.index, group.nodes, message)
    for group in by_step(handed_over):
        yield _handover_finding(timeline, group)


def _handover_finding(timeline: Timeline, group: BlameGroup) -> Finding:
    subject = who(timeline, group.step)
    if caller := _tagging_among(timeline.ancestors(group.step.index)):
        subject += f", called by {caller.name},"
    message = f"{subject} handed {first_few([blamed.lasting.text for blamed in group.blames])}"
    return Finding(LOST_MUTATION.name, group.severity, group.step.index, group.nodes, message)


def _faults(change: Change, written: dict[State, Uses], new: dict[State, Uses]) -> Iterator[Fault]:
    as_many_written = sum(now.written for now in new.values()) >= len(written)
    planned = is_planned(change.after)
    for state, was in written.items():
        now = new.get(state, Uses())
        is_only_renamed = as_many_written and not now.holders
        if handover := _handover(change, state, was, now):
            yield handover
        elif not is_only_renamed and (writers := _lost(change, was, now, planned)):
            yield _vanished(state, was.holders, writers)


def _lost(change: Change, was: Uses, now: Uses, planned: bool) -> list[str]:
    """The writes of `was` that nothing stands for any more."""
    returned = now.returned
    # Once outputs are written back in place, and for the runtime, returning one is not enough.
    written_back = was.in_place and was.returned and change.step is not None
    if returned and (written_back or planned):
        returned = []
    if not (now.in_place or returned or now.delegated):
        return was.in_place or was.returned or was.delegated
    only_in_place = not (was.returned or now.returned or now.delegated)
    if only_in_place and len(now.in_place) < len(was.in_place):
        kept = set(now.in_place)
        return [path for path in was.in_place if path not in kept]
    return []


def _vanished(state: State, holders: list[str], writers: list[str]) -> Fault:
    what = f"buffer {state!r}" if isinstance(state, str) else f"input {listed(holders) or state}"
    text = f"the write to {what} by {listed(writers)}"
    severity: Severity = "note" if str(state).endswith(STATISTICS) else "error"
    return Fault(state, (*writers, *holders[:1]), text, severity)


def _handover(change: Change, state: State, was: Uses, now: Uses) -> Fault | None:
    if was.delegates:
        return None
    if now.delegates:
        delegate, path = now.delegates[0]
        text = f"the buffer {state!r}, which the model writes, to {delegate}"
        if now.delegated and len(now.delegates) == 1 and not now.holders:
            text += " along with its write. The backend was not seen to ask for state"
            return Fault(Handover(state), (path,), text, "warning")
        return Fault(Handover(state), (path,), f"{text} as a constant. It will not see the writes")
    # A tag is no fault yet, but the step that set it is to blame if a delegate takes the buffer.
    tagged = tuple(name for name in now.holders if _is_newly_tagged(change, name))
    return Fault(Handover(state), tagged, severity=None) if tagged else None


def _is_newly_tagged(change: Change, name: str) -> bool:
    old = change.before.by_name.get(name)
    return bool(change.after.by_name[name].tag) and not (old and old.tag)


def _wanted(timeline: Timeline, blamed: Blame) -> bool:
    """Whether the partitioner asked for state, as that of a backend which keeps it does."""
    tagging = _tagging_among(timeline.around(blamed.step.index))
    if tagging is None or blamed.lasting.severity != "warning":
        return False
    calls = timeline.children(tagging.index)
    return any(KEEPS_STATE in timeline.traits(step.index) for step in calls)


def _tagging_among(steps: Iterable[Step]) -> Step | None:
    return next((step for step in steps if step.kind == "tagging"), None)


LOST_MUTATION = Rule(
    name="lost-mutation",
    test=lost_mutation,
    manual="findings.md#lost-mutation",
    advice="Keep in-place ops that have no users, and leave written buffers untagged.",
)
