"""A node's life across a recording: where it came from, and each step that touched it."""

from dataclasses import dataclass
from typing import NamedTuple

from graphscope.analysis.diff.likeness import compatible
from graphscope.analysis.history.events import Event, Passage, arrived, departed, kept
from graphscope.analysis.history.node_index import NodeIndex, Sighting
from graphscope.analysis.lineage import nearest_ancestors
from graphscope.analysis.timeline import Side
from graphscope.model import Step


class Place(NamedTuple):
    """A node in one of a step's two graphs."""

    step: int
    path: str
    side: Side


@dataclass(frozen=True, slots=True)
class History:
    origins: tuple[Place, ...]
    """In the earliest recorded graph that it descends from."""
    created_by: int | None
    """None if it was there before the first step that saw it."""
    events: tuple[Event, ...]
    line: tuple[int, ...]
    """Its own id, then those of its earlier and later selves and stand-ins, closest first."""


def history(seen: NodeIndex, id_: int, moment: int) -> History:
    """Of the node with this id, as the graph at `moment` has it."""
    events: dict[tuple[int, int], Event] = {}
    earlier, created_by = _backwards(seen, id_, events)
    later = _forwards(seen, id_, events)
    line = tuple(dict.fromkeys((id_, *later, *earlier)))
    return History(
        origins=_origins(seen, earlier, moment),
        created_by=created_by,
        events=_innermost(seen, events),
        line=line,
    )


def _backwards(
    seen: NodeIndex, id_: int, events: dict[tuple[int, int], Event]
) -> tuple[list[int], int | None]:
    line: list[int] = []
    created: list[int | None] = []
    current: int | None = id_
    while current is not None and current not in line and current in seen.first_seen:
        line.append(current)
        born = seen.first_seen[current]
        step, side = seen.timeline.boundaries[born]
        new = seen.find(seen.graph_at(born), current)
        assert new is not None
        passage = arrived(seen, step, new) if side == "after" else Passage()
        if not passage.same and (side == "before" or passage.other is None):
            passage = _arrived_unseen(seen, step, side, current, new) or passage
        if passage.event:
            events[born, current] = passage.event
        if not passage.same:
            created.append(passage.event.step if passage.event else None)
        if passage.other is not None:
            _life(seen, passage.other, 0, born, events)
        current = passage.other
    return line, created[0] if created else None


def _arrived_unseen(
    seen: NodeIndex, step: Step, side: Side, id_: int, new: Sighting
) -> Passage | None:
    """For a node that no diff accounts for: a stage's own code made it, or it left its graph."""
    lineage, first_seen = seen.timeline.recording.lineage or {}, seen.first_seen
    born = first_seen[id_]
    parents = [p for p in nearest_ancestors(id_, lineage, first_seen) if first_seen[p] < born]
    old = seen.find(seen.graph_at(first_seen[parents[0]]), parents[0]) if parents else None
    moved = side == "before" or new.graph.lowered is not None
    if moved and old and old.node.operator and compatible(old.node, new.node):
        return Passage(None, parents[0], same=True)
    if side == "after" or step.parent is None:
        return None
    maker = seen.timeline.steps[step.parent]
    final = seen.find(maker.after, id_) or new
    event = Event("created", maker.index, final.path, "after", f"as {final.node.name}")
    replaced = old is not None and seen.find(seen.graph_at(born), parents[0]) is None
    return Passage(event, parents[0] if replaced else None)


def _forwards(seen: NodeIndex, id_: int, events: dict[tuple[int, int], Event]) -> list[int]:
    queue = [(id_, 0)]
    met = {id_}
    for current, since in queue:
        for moment, passage in _life(seen, current, since, len(seen.timeline.boundaries), events):
            if passage.event:
                events[moment, current] = passage.event
            if passage.other is not None and passage.other not in met:
                met.add(passage.other)
                queue.append((passage.other, moment + 1))
                step = seen.timeline.boundaries[moment][0]
                heir = seen.find(step.after, passage.other) if passage.same else None
                if heir and (event := arrived(seen, step, heir).event):
                    events[moment, passage.other] = event
    return [current for current, _ in queue]


def _life(
    seen: NodeIndex, id_: int, since: int, until: int, events: dict[tuple[int, int], Event]
) -> list[tuple[int, Passage]]:
    """Notes what happened to an id between two moments, and returns how it left each graph."""
    exits: list[tuple[int, Passage]] = []
    explained: set[int] = set()
    since = max(since, seen.first_seen.get(id_, until))
    for moment, (step, side) in enumerate(seen.timeline.boundaries[since:until], since):
        if side == "before" or step.after is None or step.before is step.after:
            continue
        old = seen.find(step.before, id_)
        if old is None:
            continue
        if new := seen.find(step.after, id_):
            if event := kept(seen, step, old, new):
                events[moment, id_] = event
        elif step.index not in explained:
            exits.append((moment, departed(seen, step, old)))
            for outer in seen.timeline.ancestors(step.index):
                # A backend's passes edit a private copy, which the round around them never sees.
                explained.add(outer.index)
                if outer.kind == "preprocess":
                    break
    return exits


def _innermost(seen: NodeIndex, events: dict[tuple[int, int], Event]) -> tuple[Event, ...]:
    """Drops what a stage only repeats of the steps inside it."""
    told: set[tuple[int, str]] = set()
    found = []
    for _, event in sorted(events.items(), key=lambda item: (item[0][0], item[1].side == "after")):
        if (event.step, event.kind) not in told:
            found.append(event)
        kinds = (event.kind, "changed")
        steps = (event.step, *(step.index for step in seen.timeline.ancestors(event.step)))
        told.update((index, kind) for index in steps for kind in kinds)

    # A node enters its delegate before the backend's passes run, though its round ends after.
    def when(event: Event) -> int:
        if event.kind == "delegated":
            inside = [e for e in found if _in_backend(seen, e.step, event.step)]
            if inside:
                return seen.moment(inside[0].step, "before")
        return seen.moment(event.step, "after")

    return tuple(sorted(found, key=when))


def _in_backend(seen: NodeIndex, index: int, round_index: int) -> bool:
    steps = (seen.timeline.steps[index], *seen.timeline.ancestors(index))
    return any(step.kind == "preprocess" and step.parent == round_index for step in steps)


def _origins(seen: NodeIndex, line: list[int], moment: int) -> tuple[Place, ...]:
    lineage, first_seen = seen.timeline.recording.lineage or {}, seen.first_seen
    graph = seen.graph_at(moment)
    ancestors, queue = set(line), list(line)
    for current in queue:
        born = first_seen.get(current)
        for rank, parent in enumerate(lineage.get(current, ())):
            if parent in ancestors or first_seen.get(parent, 0) > moment:
                continue
            # A parent that is still there was either this node's model, or is absorbed later.
            model = rank == 0 and (born is None or first_seen.get(parent, 0) < born)
            if model or seen.find(graph, parent) is None:
                ancestors.add(parent)
                queue.append(parent)
    earliest = min(first_seen[id_] for id_ in ancestors if id_ in first_seen)
    # The stage that built the first graph is only done with it at its own end.
    step, side = seen.timeline.boundaries[earliest]
    for outer in seen.timeline.ancestors(step.index):
        if outer.before is None and any(seen.among(outer.after, ancestors)):
            step, side = outer, "after"
    first = step.before if side == "before" else step.after
    return tuple(Place(step.index, found.path, side) for found in seen.among(first, ancestors))
