"""A node's life across a recording: where it came from, and each step that touched it."""

from dataclasses import dataclass
from typing import NamedTuple

from graphscope.analysis.diff.likeness import compatible
from graphscope.analysis.facts.operators import is_operator
from graphscope.analysis.history.events import Event, Passage, arrived, departed, kept
from graphscope.analysis.history.node_index import Located, NodeIndex
from graphscope.analysis.lineage import nearest_ancestors, walk
from graphscope.analysis.timeline import Side
from graphscope.analysis.wording import listed
from graphscope.model import Step

PARTLY = "partly"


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


def history(index: NodeIndex, id_: int, boundary: int) -> History:
    """Of the node with this id, as the graph at `boundary` has it."""
    events: dict[tuple[int, int], Event] = {}
    earlier, created_by = _backwards(index, id_, events)
    later = _forwards(index, id_, events)
    _delegated_in_parts(index, later, events)
    line = tuple(dict.fromkeys((id_, *later, *earlier)))
    return History(
        origins=_origins(index, earlier, boundary),
        created_by=created_by,
        events=_innermost(index, events),
        line=line,
    )


def _backwards(
    index: NodeIndex, id_: int, events: dict[tuple[int, int], Event]
) -> tuple[list[int], int | None]:
    line: list[int] = []
    created: list[int | None] = []
    current: int | None = id_
    while current is not None and current not in line and current in index.first_seen:
        line.append(current)
        born = index.first_seen[current]
        step, side = index.timeline.boundaries[born]
        new = index.find(index.graph_at(born), current)
        assert new is not None
        passage = arrived(index, step, new) if side == "after" else Passage()
        if not passage.same and (side == "before" or passage.other is None):
            passage = _arrived_unseen(index, step, side, current, new) or passage
        if passage.event:
            events[born, current] = passage.event
        if not passage.same:
            created.append(passage.event.step if passage.event else None)
        if passage.other is not None:
            _life(index, passage.other, 0, born, events)
        current = passage.other
    return line, created[0] if created else None


def _arrived_unseen(
    index: NodeIndex, step: Step, side: Side, id_: int, new: Located
) -> Passage | None:
    """For a node that no diff accounts for: a stage's own code made it, or it left its graph."""
    lineage, first_seen = index.timeline.lineage or {}, index.first_seen
    born = first_seen[id_]
    parents = [p for p in nearest_ancestors(id_, lineage, first_seen) if first_seen[p] < born]
    old = index.find(index.graph_at(first_seen[parents[0]]), parents[0]) if parents else None
    moved = side == "before" or new.graph.lowered is not None
    if moved and old and old.node.operator and compatible(old.node, new.node):
        return Passage(None, parents[0], same=True)
    if side == "after" or step.parent is None:
        return None
    maker = index.timeline.steps[step.parent]
    final = index.find(maker.after, id_) or new
    event = Event("created", maker.index, final.path, "after", f"as {final.node.name}")
    replaced = old is not None and index.find(index.graph_at(born), parents[0]) is None
    return Passage(event, parents[0] if replaced else None)


def _forwards(index: NodeIndex, id_: int, events: dict[tuple[int, int], Event]) -> list[int]:
    queue = [(id_, 0)]
    met = {id_}
    for current, since in queue:
        for boundary, passage in _life(
            index, current, since, len(index.timeline.boundaries), events
        ):
            if passage.event:
                events[boundary, current] = passage.event
            if passage.other is not None and passage.other not in met:
                met.add(passage.other)
                queue.append((passage.other, boundary + 1))
                step = index.timeline.boundaries[boundary][0]
                heir = index.find(step.after, passage.other) if passage.same else None
                if heir and (event := arrived(index, step, heir).event):
                    events[boundary, passage.other] = event
    return [current for current, _ in queue]


def _life(
    index: NodeIndex, id_: int, since: int, until: int, events: dict[tuple[int, int], Event]
) -> list[tuple[int, Passage]]:
    """Notes what happened to an id between two boundaries, and returns how it left each graph."""
    exits: list[tuple[int, Passage]] = []
    explained: set[int] = set()
    since = max(since, index.first_seen.get(id_, until))
    for boundary, (step, side) in enumerate(index.timeline.boundaries[since:until], since):
        if side == "before" or step.after is None or step.before is step.after:
            continue
        old = index.find(step.before, id_)
        if old is None:
            continue
        if new := index.find(step.after, id_):
            if event := kept(index, step, old, new):
                events[boundary, id_] = event
        elif step.index not in explained:
            exits.append((boundary, departed(index, step, old)))
            for outer in index.timeline.ancestors(step.index):
                # A backend's passes edit a private copy, which the round around them never sees.
                explained.add(outer.index)
                if outer.kind == "preprocess":
                    break
    return exits


def _delegated_in_parts(
    index: NodeIndex, line: list[int], events: dict[tuple[int, int], Event]
) -> None:
    """A history follows one part of a decomposed op, but a round may take only some of them."""
    parts = [*line, *walk(line, index.made_into)]
    for step in index.timeline.rounds if len(parts) > len(line) else ():
        taken: list[Located] = []
        left: list[Located] = []
        for id_ in parts:
            old, new = index.find(step.before, id_), index.find(step.after, id_)
            if old and new and is_operator(new.node) and not old.graph.lowered:
                (taken if new.graph.lowered else left).append(new)
        if not taken or (lowered := taken[0].graph.lowered) is None:
            continue
        end = index.timeline.boundary(step.index, "after")
        told = [key for key, e in events.items() if (e.step, e.kind) == (step.index, "delegated")]
        if left or not told:
            detail = f"to {lowered.backend}, in {taken[0].prefix.removesuffix('/')}"
            if left:
                detail = f"{PARTLY} ({len(taken)} of {len(taken) + len(left)} ops) {detail}; "
                detail += f"left outside: {listed([each.path for each in left])}"
            event = Event("delegated", step.index, taken[0].path, "after", detail)
            events.update(dict.fromkeys(told or [(end, 0)], event))


def _innermost(index: NodeIndex, events: dict[tuple[int, int], Event]) -> tuple[Event, ...]:
    """Drops what a stage only repeats of the steps inside it."""
    told: set[tuple[int, str]] = set()
    found = []
    for _, event in sorted(events.items(), key=lambda item: (item[0][0], item[1].side == "after")):
        if (event.step, event.kind) not in told:
            found.append(event)
        kinds = (event.kind, "changed")
        told.update((s.index, kind) for s in index.timeline.around(event.step) for kind in kinds)

    # A node enters its delegate before the backend's passes run, though its round ends after.
    def when(event: Event) -> int:
        if event.kind == "delegated":
            inside = [e for e in found if _in_backend(index, e.step, event.step)]
            if inside:
                return index.timeline.boundary(inside[0].step, "before")
        return index.timeline.boundary(event.step, "after")

    return tuple(sorted(found, key=when))


def _in_backend(index: NodeIndex, step: int, round_index: int) -> bool:
    backend = index.timeline.backend_of(step)
    return backend is not None and backend.parent == round_index


def _origins(index: NodeIndex, line: list[int], boundary: int) -> tuple[Place, ...]:
    lineage, first_seen = index.timeline.lineage or {}, index.first_seen
    graph = index.graph_at(boundary)

    def by_then(child: int, parent: int, rank: int) -> bool:
        # A parent that is still there was either this node's model, or is absorbed later.
        born = first_seen.get(parent, 0)
        model = rank == 0 and born < first_seen.get(child, born + 1)
        return born <= boundary and (model or index.find(graph, parent) is None)

    ancestors = {*line, *walk(line, lineage, crosses=by_then)}
    earliest = min(first_seen[id_] for id_ in ancestors if id_ in first_seen)
    # The stage that built the first graph is only done with it at its own end.
    step, side = index.timeline.boundaries[earliest]
    for outer in index.timeline.ancestors(step.index):
        if outer.before is None and any(index.among(outer.after, ancestors)):
            step, side = outer, "after"
    first = step.before if side == "before" else step.after
    return tuple(Place(step.index, found.path, side) for found in index.among(first, ancestors))
