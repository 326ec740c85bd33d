"""The rule `lost-mutation`: a write vanished, or a written buffer went to a delegate as data."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from graphscope.analysis.blame.search import Blame, Change, Fault, blame, by_step, nodes_of
from graphscope.analysis.blame.segments import Segment
from graphscope.analysis.facts.user_io import user_io_reader
from graphscope.analysis.facts.writes import State, Uses, uses
from graphscope.analysis.operators import is_planned
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Severity
from graphscope.model.traits import KEEPS_STATE

STATISTICS = ("num_batches_tracked", "running_mean", "running_var")
"""A batch norm stops updating these when it is folded, or switched to inference."""


class Handover(NamedTuple):
    """The key of a fault by which a delegate gets a written buffer."""

    state: State


def lost_mutation(timeline: Timeline) -> Iterator[Finding]:
    read = user_io_reader(timeline)

    @cache
    def states(graph: Graph, segment: Segment) -> dict[State, Uses]:
        return uses(graph, read(graph, segment.before, segment.steps[0]))

    def test(change: Change) -> Iterator[Fault]:
        old = {s: was for s, was in states(change.before, change.segment).items() if was.written}
        new = states(change.after, change.segment) if old else {}
        renamed = sum(now.written for now in new.values()) >= len(old)
        planned = bool(old) and is_planned(change.after)
        for state, was in old.items():
            now = new.get(state, Uses())
            if handover := _handover(change, state, was, now):
                yield handover
            elif (now.holders or not renamed) and (lost := _lost(change, was, now, planned)):
                yield _vanished(state, was.holders, lost)

    blames = list(blame(timeline, test))
    for step, group in by_step(e for e in blames if not isinstance(e.fault.key, Handover)):
        faults = [each.fault for each in group]
        message = f"{who(timeline, step)} lost {first_few([fault.text for fault in faults])}"
        severity = group[0].lasting.severity or "error"
        yield Finding(LOST_MUTATION.name, severity, step.index, nodes_of(faults), message)
    handed = [e for e in blames if isinstance(e.fault.key, Handover) and not _wanted(timeline, e)]
    for step, group in by_step(handed):
        severity = group[0].lasting.severity or "error"
        caller = next((s for s in timeline.ancestors(step.index) if s.kind == "tagging"), None)
        subject = who(timeline, step) + (f", called by {caller.name}," if caller else "")
        message = f"{subject} handed {first_few([each.lasting.text for each in group])}"
        yield Finding(
            LOST_MUTATION.name, severity, step.index, nodes_of(e.fault for e in group), message
        )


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


def _vanished(state: State, holder: list[str], writers: list[str]) -> Fault:
    what = f"buffer {state!r}" if isinstance(state, str) else f"input {listed(holder) or state}"
    severity: Severity = "note" if str(state).endswith(STATISTICS) else "error"
    return Fault(
        state, (*writers, *holder[:1]), f"the write to {what} by {listed(writers)}", severity
    )


def _handover(change: Change, state: State, was: Uses, now: Uses) -> Fault | None:
    if was.owners:
        return None
    if now.owners:
        delegate, path = now.owners[0]
        text = f"the buffer {state!r}, which the model writes, to {delegate}"
        if now.delegated and len(now.owners) == 1 and not now.holders:
            text += " along with its write. The backend was not seen to ask for state"
            return Fault(Handover(state), (path,), text, "warning")
        return Fault(Handover(state), (path,), f"{text} as a constant. It will not see the writes")
    before = change.before.by_name
    tagged = [
        n
        for n in now.holders
        if change.after.by_name[n].tag and not (n in before and before[n].tag)
    ]
    return Fault(Handover(state), tuple(tagged), severity=None) if tagged else None


def _wanted(timeline: Timeline, each: Blame) -> bool:
    """Whether the partitioner asked for state, as that of a backend which keeps it does."""
    around = timeline.around(each.step.index)
    tagging = next((step for step in around if step.kind == "tagging"), None)
    calls = timeline.children(tagging.index) if tagging else ()
    asked = any(KEEPS_STATE in timeline.traits(step.index) for step in calls)
    return asked and each.lasting.severity == "warning"


LOST_MUTATION = Rule(
    name="lost-mutation",
    test=lost_mutation,
    manual="findings.md#lost-mutation",
    advice="Keep in-place ops that have no users, and leave written buffers untagged.",
)
