"""A node's life across a recording: where it came from, and each step that touched it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeAlias

from graphscope.analysis.diff.likeness import compatible
from graphscope.analysis.history.events import Event, Passage, arrived, departed, kept
from graphscope.analysis.history.node_index import Located, NodeIndex
from graphscope.analysis.lineage import nearest_ancestors, walk
from graphscope.analysis.operators import is_operator
from graphscope.analysis.timeline import Side
from graphscope.analysis.wording import listed

PARTLY = "partly"
Events: TypeAlias = dict[tuple[int, int], Event]
"""By step boundary and id."""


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


class Histories:
    """What is worked out for one node is kept, since its earlier and later selves share it."""

    def __init__(self, index: NodeIndex) -> None:
        self._index, self._timeline = index, index.timeline
        self._birth, self._life = cache(self._arrival), cache(self._passages)
        self._known: dict[int, tuple[History, list[int], bool]] = {}

    def of(self, id_: int, boundary: int) -> History:
        """Of the node with this id, as the graph at `boundary` has it."""
        if id_ in self._known:
            history, earlier, lasting = self._known[id_]
            if lasting:
                return history
            return replace(history, origins=self._origins(earlier, boundary)[0])
        events: Events = {}
        earlier, created_by = self._backwards(id_, events)
        later = self._forwards(id_, events)
        self._delegated_in_parts(later, events)
        origins, lasting = self._origins(earlier, boundary)
        line = tuple(dict.fromkeys((id_, *later, *earlier)))
        history = History(origins, created_by, self._innermost(events), line)
        self._known[id_] = history, earlier, lasting
        return history

    def _backwards(self, id_: int, events: Events) -> tuple[list[int], int | None]:
        line: list[int] = []
        created: list[int | None] = []
        current: int | None = id_
        while current is not None and current not in line and current in self._index.first_seen:
            line.append(current)
            born, passage = self._index.first_seen[current], self._birth(current)
            if passage.event:
                events[born, current] = passage.event
            if not passage.same:
                created.append(passage.event.step if passage.event else None)
            if (current := passage.other) is not None:
                for boundary, each, stays in self._life(current):
                    if boundary < born and stays and each.event:
                        events[boundary, current] = each.event
        return line, created[0] if created else None

    def _arrival(self, id_: int) -> Passage:
        index, first_seen = self._index, self._index.first_seen
        born = first_seen[id_]
        (step, side), new = self._timeline.boundaries[born], index.find(index.graph_at(born), id_)
        assert new is not None
        passage = arrived(index, step, new) if side == "after" else Passage()
        if passage.same or passage.other is not None:
            return passage
        # No diff accounts for it: a stage's own code made it, or it left its graph.
        ancestors = nearest_ancestors(id_, self._timeline.lineage or {}, first_seen)
        parent = next((each for each in ancestors if first_seen[each] < born), 0)
        old = index.find(index.graph_at(first_seen[parent]), parent) if parent else None
        moved = side == "before" or new.graph.lowered is not None
        if moved and old and old.node.operator and compatible(old.node, new.node):
            return Passage(None, parent, same=True)
        if side == "after" or step.parent is None:
            return passage
        maker = self._timeline.steps[step.parent]
        final = index.find(maker.after, id_) or new
        event = Event("created", maker.index, final.path, "after", f"as {final.node.name}")
        replaced = old is not None and index.find(index.graph_at(born), parent) is None
        return Passage(event, parent if replaced else None)

    def _forwards(self, id_: int, events: Events) -> list[int]:
        since = {id_: 0}
        for current in (queue := [id_]):
            for boundary, passage, _ in self._life(current):
                if boundary < since[current]:
                    continue
                if passage.event:
                    events[boundary, current] = passage.event
                if passage.other is not None and passage.other not in since:
                    since[passage.other] = boundary + 1
                    queue.append(passage.other)
                    step = self._timeline.boundaries[boundary][0]
                    heir = self._index.find(step.after, passage.other) if passage.same else None
                    if heir and (event := arrived(self._index, step, heir).event):
                        events[boundary, passage.other] = event
        return queue

    def _passages(self, id_: int) -> list[tuple[int, Passage, bool]]:
        """The end of each step that did something to an id, and whether the id is still there."""
        index, passages, explained = self._index, [], set[int]()
        for boundary in index.given_to.get(id_, ()):
            step = self._timeline.boundaries[boundary][0]
            old = index.find(step.before, id_)
            assert old is not None
            if new := index.find(step.after, id_):
                if event := kept(index, step, old, new):
                    passages.append((boundary, Passage(event), True))
            elif step.index not in explained:
                passages.append((boundary, departed(index, step, old), False))
                for outer in self._timeline.ancestors(step.index):
                    # A backend's passes edit a private copy, which their round never sees.
                    explained.add(outer.index)
                    if outer.kind == "preprocess":
                        break
        return passages

    def _delegated_in_parts(self, line: list[int], events: Events) -> None:
        """A history follows one part of a decomposed op, but a round may take only some."""
        parts = [*line, *walk(line, self._index.made_into)]
        for step in self._timeline.rounds if len(parts) > len(line) else ():
            taken: list[Located] = []
            left: list[Located] = []
            for id_ in parts:
                old, new = self._index.find(step.before, id_), self._index.find(step.after, id_)
                if old and new and is_operator(new.node) and not old.graph.lowered:
                    (taken if new.graph.lowered else left).append(new)
            if not taken or (lowered := taken[0].graph.lowered) is None:
                continue
            told = [at for at, e in events.items() if (e.step, e.kind) == (step.index, "delegated")]
            if left or not told:
                detail = f"to {lowered.backend}, in {taken[0].prefix.removesuffix('/')}"
                if left:
                    detail = f"{PARTLY} ({len(taken)} of {len(taken) + len(left)} ops) {detail}; "
                    detail += f"left outside: {listed([each.path for each in left])}"
                event = Event("delegated", step.index, taken[0].path, "after", detail)
                end = self._timeline.boundary(step.index, "after")
                events.update(dict.fromkeys(told or [(end, 0)], event))

    def _innermost(self, events: Events) -> tuple[Event, ...]:
        """Drops what a stage only repeats of the steps inside it."""
        timeline, told, found = self._timeline, set[tuple[int, str]](), []
        for _, event in sorted(events.items(), key=lambda at: (at[0][0], at[1].side == "after")):
            if (event.step, event.kind) not in told:
                found.append(event)
            for step in timeline.around(event.step):
                told.update(((step.index, event.kind), (step.index, "changed")))

        # A node enters its delegate before the backend's passes run, though its round ends after.
        def when(event: Event) -> int:
            for other in found if event.kind == "delegated" else ():
                if (backend := timeline.backend_of(other.step)) and backend.parent == event.step:
                    return timeline.boundary(other.step, "before")
            return timeline.boundary(event.step, "after")

        return tuple(sorted(found, key=when))

    def _origins(self, line: list[int], boundary: int) -> tuple[tuple[Place, ...], bool]:
        """Also whether they are the same at every boundary."""
        index, first_seen, lasting = self._index, self._index.first_seen, True

        def by_then(child: int, parent: int, rank: int) -> bool:
            nonlocal lasting
            born = first_seen.get(parent, 0)
            if rank == 0 and born < first_seen.get(child, born + 1):
                return True
            # A parent that is still there, and was not this node's model, is absorbed later.
            lasting = False
            return born <= boundary and index.find(index.graph_at(boundary), parent) is None

        ancestors = {*line, *walk(line, self._timeline.lineage or {}, crosses=by_then)}
        earliest = min(first_seen[id_] for id_ in ancestors if id_ in first_seen)
        # The stage that built the first graph is only done with it at its own end.
        step, side = self._timeline.boundaries[earliest]
        for outer in self._timeline.ancestors(step.index) if step.before else ():
            if outer.before is None and index.among(outer.after, ancestors):
                step, side = outer, "after"
        found = index.among(getattr(step, side), ancestors)
        return tuple(Place(step.index, each.path, side) for each in found), lasting
