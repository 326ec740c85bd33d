"""The rule `lost-mutation`: a write vanished, or a written buffer went to a delegate as data."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from graphscope.analysis.blame.search import Blame, Fault, Move, blame, by_step, nodes_of
from graphscope.analysis.blame.segments import Segment
from graphscope.analysis.facts.operators import is_planned
from graphscope.analysis.facts.user_io import port_reader
from graphscope.analysis.facts.writes import State, Writes, holders, writes
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Severity

RULE = "lost-mutation"
STATISTICS = ("num_batches_tracked", "running_mean", "running_var")
"""A batch norm stops updating these when it is folded, or switched to inference."""


class Handover(NamedTuple):
    """The key of a fault by which a delegate gets a written buffer."""

    state: State


def lost_mutation(timeline: Timeline) -> Iterator[Finding]:
    read = port_reader(timeline)

    @cache
    def written(graph: Graph, segment: Segment) -> dict[State, Writes]:
        return writes(graph, read(graph, segment))

    def test(move: Move) -> Sequence[Fault]:
        old = written(move.before, move.segment)
        if not old:
            return ()
        new = written(move.after, move.segment)
        held = [holders(graph, read(graph, move.segment)) for graph in (move.before, move.after)]
        renamed = len(new) >= len(old)
        faults = []
        for state, was in old.items():
            names = [tuple(name for name in each if each[name] == state) for each in held]
            if handover := _handover(move, state, names[1], new.get(state, Writes())):
                faults.append(handover)
            elif (names[1] or not renamed) and (lost := _lost(move, was, new.get(state, Writes()))):
                faults.append(_vanished(state, names[0], lost))
        return faults

    blames = list(blame(timeline, test))
    for step, group in by_step(e for e in blames if not isinstance(e.fault.key, Handover)):
        faults = [each.fault for each in group]
        message = f"{who(timeline, step)} lost {first_few([fault.text for fault in faults])}."
        severity = group[0].lasting.severity or "error"
        yield Finding(RULE, severity, step.index, nodes_of(faults), message)
    handed = [e for e in blames if isinstance(e.fault.key, Handover) and not _wanted(timeline, e)]
    for step, group in by_step(handed):
        severity = group[0].lasting.severity or "error"
        caller = next((s for s in timeline.ancestors(step.index) if s.kind == "tagging"), None)
        subject = who(timeline, step) + (f", called by {caller.name}," if caller else "")
        message = f"{subject} handed {first_few([each.lasting.text for each in group])}."
        yield Finding(RULE, severity, step.index, nodes_of(e.fault for e in group), message)


def _lost(move: Move, was: Writes, now: Writes) -> list[str]:
    """The writes of `was` that nothing stands for any more."""
    returned = now.returned
    # Once outputs are written back in place, and for the runtime, returning one is not enough.
    written_back = was.in_place and was.returned and move.step is not None
    if returned and (written_back or is_planned(move.after)):
        returned = []
    if not (now.in_place or returned or now.delegated):
        return was.in_place or was.returned or was.delegated
    only_in_place = not (was.returned or now.returned or now.delegated)
    if only_in_place and len(now.in_place) < len(was.in_place):
        return [path for path in was.in_place if path not in now.in_place]
    return []


def _vanished(state: State, holder: tuple[str, ...], writers: list[str]) -> Fault:
    what = f"buffer {state!r}" if isinstance(state, str) else f"input {listed(holder) or state}"
    severity: Severity = "note" if str(state).endswith(STATISTICS) else "error"
    return Fault(
        state, (*writers, *holder[:1]), f"the write to {what} by {listed(writers)}", severity
    )


def _handover(move: Move, state: State, holder: tuple[str, ...], now: Writes) -> Fault | None:
    if _owners(move.before, state):
        return None
    if owners := _owners(move.after, state):
        delegate, path = owners[0]
        text = f"the buffer {state!r}, which the model writes, to {delegate}"
        if now.delegated and len(owners) == 1 and not holder:
            text += " along with its write, although the backend was not seen to ask for state"
            return Fault(Handover(state), (path,), text, "warning")
        return Fault(Handover(state), (path,), f"{text} as a constant: it will not see the writes")
    before = move.before.by_name
    tagged = [
        n for n in holder if move.after.by_name[n].tag and not (n in before and before[n].tag)
    ]
    return Fault(Handover(state), tuple(tagged), severity=None) if tagged else None


def _owners(graph: Graph, state: State) -> list[tuple[str, str]]:
    """The delegates that hold a buffer, each with the buffer's path."""
    return [
        (f"{name} ({subgraph.lowered.backend})", f"{name}/{spec.name}")
        for name, subgraph in graph.subgraphs.items()
        if subgraph.lowered and subgraph.signature
        for spec in subgraph.signature.inputs
        if spec.target == state
    ]


def _wanted(timeline: Timeline, each: Blame) -> bool:
    """Whether the partitioner called ExecuTorch's function for backends that keep state."""
    around = (each.step, *timeline.ancestors(each.step.index))
    tagging = next((step for step in around if step.kind == "tagging"), None)
    calls = timeline.children(tagging.index) if tagging else ()
    asked = any(step.name == "tag_mutated_buffer" for step in calls)
    return asked and each.lasting.severity == "warning"
