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


class _Moment(NamedTuple):
    """When something happened, and to which id."""

    boundary: int
    id: int


_Events: TypeAlias = dict[_Moment, Event]
_NO_ID = 0


class _Crossing(NamedTuple):
    """How an id came through one of the steps that did something to it."""

    boundary: int
    """The end of that step."""
    passage: Passage
    survives: bool


class _Origins(NamedTuple):
    places: tuple[Place, ...]
    are_final: bool
    """Whether they are the same at every boundary. They grow when a node absorbs another."""


@dataclass(frozen=True, slots=True)
class _Known:
    history: History
    earlier_ids: list[int]
    origins_are_final: bool


class Histories:
    """What is worked out for one node is kept, since its earlier and later selves share it."""

    def __init__(self, index: NodeIndex) -> None:
        self._index = index
        self._timeline = index.timeline
        self._arrival = cache(self._find_arrival)
        self._crossings = cache(self._find_crossings)
        self._known: dict[int, _Known] = {}
        self._rounds = set(self._timeline.rounds)

    def of(self, id_: int, boundary: int) -> History:
        """The history of the node with this id, as the graph at `boundary` has it."""
        if known := self._known.get(id_):
            if known.origins_are_final:
                return known.history
            return replace(known.history, origins=self._origins(known.earlier_ids, boundary).places)
        events: _Events = {}
        earlier_ids = self._backwards(id_, events)
        later_ids = self._forwards(id_, events)
        self._delegated_in_parts(later_ids, events)
        origins = self._origins(earlier_ids, boundary)
        history = History(
            origins=origins.places,
            created_by=self._creator(earlier_ids),
            events=self._in_order(self._innermost(events)),
            line=tuple(dict.fromkeys((id_, *later_ids, *earlier_ids))),
        )
        self._known[id_] = _Known(history, earlier_ids, origins.are_final)
        return history

    def _backwards(self, id_: int, events: _Events) -> list[int]:
        """Gives the id and those that it had or stands in for, and adds their events."""
        first_seen = self._index.first_seen
        line: list[int] = []
        current = id_
        while current not in line and current in first_seen:
            line.append(current)
            born = first_seen[current]
            arrival = self._arrival(current)
            if arrival.event:
                events[_Moment(born, current)] = arrival.event
            if arrival.other is None:
                break
            current = arrival.other
            for crossing in self._crossings(current):
                if crossing.boundary < born and crossing.survives and crossing.passage.event:
                    events[_Moment(crossing.boundary, current)] = crossing.passage.event
        return line

    def _creator(self, earlier_ids: list[int]) -> int | None:
        """The step that made the node, as against those that only gave it a new id."""
        for id_ in earlier_ids:
            arrival = self._arrival(id_)
            if not arrival.same:
                return arrival.event.step if arrival.event else None
        return None

    def _find_arrival(self, id_: int) -> Passage:
        """How an id came into the first graph that has it."""
        index = self._index
        born = index.first_seen[id_]
        step, side = self._timeline.boundaries[born]
        new = index.find(index.graph_at(born), id_)
        assert new is not None
        passage = arrived(index, step, new) if side == "after" else Passage()
        if passage.same or passage.other is not None:
            return passage

        # No diff accounts for it: a stage's own code made it, or it left its graph.
        parent = self._earlier_parent(id_)
        old = (
            None if parent is None else index.find(index.graph_at(index.first_seen[parent]), parent)
        )
        moved = side == "before" or new.graph.lowered is not None
        if moved and old and old.node.operator and compatible(old.node, new.node):
            return Passage(None, parent, same=True)
        if side == "after" or step.parent is None:
            return passage
        stage = self._timeline.steps[step.parent]
        final = index.find(stage.after, id_) or new
        event = Event("created", stage.index, final.path, "after", f"as {final.node.name}")
        if parent is not None and parent not in index.ids(index.graph_at(born)):
            return Passage(event, parent)
        return Passage(event)

    def _earlier_parent(self, id_: int) -> int | None:
        """The closest node that it comes from, among those that an earlier graph shows."""
        first_seen = self._index.first_seen
        for ancestor in nearest_ancestors(id_, self._timeline.lineage or {}, first_seen):
            if first_seen[ancestor] < first_seen[id_]:
                return ancestor
        return None

    def _forwards(self, id_: int, events: _Events) -> list[int]:
        """Gives the id and those that it gets or that stand in for it, and adds their events."""
        followed_from = {id_: 0}
        line = [id_]
        for current in line:
            for boundary, passage, _ in self._crossings(current):
                if boundary < followed_from[current]:
                    continue
                if passage.event:
                    events[_Moment(boundary, current)] = passage.event
                if passage.other is None or passage.other in followed_from:
                    continue
                followed_from[passage.other] = boundary + 1
                line.append(passage.other)
                if passage.same and (edit := self._edit_on_arrival(boundary, passage.other)):
                    events[_Moment(boundary, passage.other)] = edit
        return line

    def _edit_on_arrival(self, boundary: int, id_: int) -> Event | None:
        """What else a step did to a node as it gave it this new id."""
        step = self._timeline.boundaries[boundary].step
        new = self._index.find(step.after, id_)
        return arrived(self._index, step, new).event if new else None

    def _find_crossings(self, id_: int) -> list[_Crossing]:
        index = self._index
        crossings = []
        explained: set[int] = set()
        for boundary in index.given_to.get(id_, ()):
            step = self._timeline.boundaries[boundary].step
            old = index.find(step.before, id_)
            assert old is not None
            if new := index.find(step.after, id_):
                if event := kept(index, step, old, new):
                    crossings.append(_Crossing(boundary, Passage(event), survives=True))
            elif step.index not in explained:
                crossings.append(_Crossing(boundary, departed(index, step, old), survives=False))
                for outer in self._timeline.ancestors(step.index):
                    explained.add(outer.index)
                    # A backend's passes edit a private copy, which their round never sees.
                    if outer.kind == "preprocess":
                        break
        return crossings

    def _delegated_in_parts(self, line: list[int], events: _Events) -> None:
        """A history follows one part of a decomposed op, but a round may take only some."""
        parts = [*line, *walk(line, self._index.made_into)]
        if len(parts) == len(line):
            return
        for step in self._rounds_given(parts):
            event = self._delegation(step, parts)
            if event is None:
                continue
            moments = [
                moment
                for moment, known in events.items()
                if known.step == step.index and known.kind == "delegated"
            ]
            if not moments:
                events[_Moment(self._timeline.boundary(step.index, "after"), _NO_ID)] = event
            elif event.partly:
                events.update(dict.fromkeys(moments, event))

    def _rounds_given(self, ids: list[int]) -> list[Step]:
        """The rounds that were given one of these nodes, in order."""
        ends = {end for id_ in ids for end in self._index.given_to.get(id_, ())}
        steps = {self._timeline.boundaries[end].step for end in ends}
        return sorted(steps & self._rounds, key=lambda step: step.index)

    def _delegation(self, round_: Step, parts: list[int]) -> Event | None:
        """What a round did with the parts of an op; None if it took none."""
        taken: list[Located] = []
        left: list[Located] = []
        for id_ in parts:
            old = self._index.find(round_.before, id_)
            new = self._index.find(round_.after, id_)
            if old and new and is_operator(new.node) and not old.graph.lowered:
                if new.graph.lowered:
                    taken.append(new)
                else:
                    left.append(new)
        if not taken:
            return None
        first = taken[0]
        assert first.graph.lowered is not None
        detail = f"to {first.graph.lowered.backend}, in {first.prefix.removesuffix('/')}"
        if left:
            share = f"{len(taken)} of {len(taken) + len(left)} ops"
            outside = listed([part.path for part in left])
            detail = f"partly ({share}) {detail}; left outside: {outside}"
        return Event("delegated", round_.index, first.path, "after", detail, partly=bool(left))

    def _innermost(self, events: _Events) -> list[Event]:
        """Drops what a stage only repeats of the steps inside it."""

        def departures_first(moment: _Moment) -> tuple[int, bool]:
            return moment.boundary, events[moment].side == "after"

        innermost = []
        covered: set[tuple[int, str]] = set()
        for moment in sorted(events, key=departures_first):
            event = events[moment]
            if (event.step, event.kind) not in covered:
                innermost.append(event)
            for step in self._timeline.around(event.step):
                covered.add((step.index, event.kind))
                covered.add((step.index, "changed"))
        return innermost

    def _in_order(self, events: list[Event]) -> tuple[Event, ...]:
        timeline = self._timeline

        def when(event: Event) -> int:
            # A node enters its delegate before the backend's passes, though its round ends later.
            if event.kind == "delegated":
                for other in events:
                    backend = timeline.backend_of(other.step)
                    if backend and backend.parent == event.step:
                        return timeline.boundary(other.step, "before")
            return timeline.boundary(event.step, "after")

        return tuple(sorted(events, key=when))

    def _origins(self, line: list[int], boundary: int) -> _Origins:
        index = self._index
        first_seen = index.first_seen
        are_final = True

        def is_linked_yet(child: int, parent: int, rank: int) -> bool:
            nonlocal are_final
            parent_born = first_seen.get(parent, 0)
            is_older = child not in first_seen or parent_born < first_seen[child]
            if rank == 0 and is_older:
                return True
            # The child absorbs this parent. That has happened only once the parent is gone.
            are_final = False
            return parent_born <= boundary and parent not in index.ids(index.graph_at(boundary))

        ancestors = {*line, *walk(line, self._timeline.lineage or {}, crosses=is_linked_yet)}
        earliest = min(first_seen[id_] for id_ in ancestors if id_ in first_seen)
        step, side = self._timeline.boundaries[earliest]
        if step.before:
            # The stage that built the first graph is only done with it at its own end.
            for outer in self._timeline.ancestors(step.index):
                if outer.before is None and index.among(outer.after, ancestors):
                    step, side = outer, "after"
        graph = step.before if side == "before" else step.after
        places = (Place(step.index, origin.path, side) for origin in index.among(graph, ancestors))
        return _Origins(tuple(places), are_final)
