"""Watches graphs between the outermost steps, for changes that no hook saw."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

from graphscope.analysis.diff.diff import diff
from graphscope.capture.snapshot.meta import Fault
from graphscope.capture.snapshot.reader import Camera
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of
from graphscope.capture.steps.lineage import Genealogy
from graphscope.capture.steps.programs import UNREAD, Strand
from graphscope.model import Graph

RECENT = 4
"""How many graphs are read again around every outermost step. The rest wait until they are used."""


@dataclass(slots=True, eq=False)
class Known:
    """A graph that an outermost step was given or gave. It is not kept alive."""

    holders: tuple[weakref.ref[Any], ...]
    """Its program, module and FX graph, as far as there were any."""
    weights: weakref.ref[Any] | None
    graph: Graph
    method: str | None
    rounds: int
    current: bool = True
    """False once a step has run without it being read again afterwards."""

    def strand(self, body: LiveGraph | None = None) -> Strand | None:
        alive = (live_graph_of(holder()) for holder in self.holders)
        body = body or next(filter(None, alive), None)
        weights = self.weights() if self.weights else None
        if body is None:
            return None
        return Strand(body, self.graph, body.program or weights, self.method, self.rounds)


@dataclass(frozen=True, slots=True)
class Change:
    before: Graph
    strand: Strand
    """The graph as it is now."""


class Watch:
    def __init__(self, camera: Camera, genealogy: Genealogy, fault: Fault) -> None:
        self._fault = fault
        self._camera = camera
        self._genealogy = genealogy
        self._known: weakref.WeakKeyDictionary[Any, Known] = weakref.WeakKeyDictionary()

    def recall(self, body: LiveGraph) -> Known | None:
        """What was last seen of this graph, or of the graph that it is a copy of."""
        known = self._known.get(_key(body))
        return known or self._genealogy.sources.get(body.graph)

    def remember(self, strand: Strand) -> None:
        body, weights = strand.body, strand.weights
        holders = [
            holder for holder in (body.program, body.module, body.graph) if holder is not None
        ]
        known = Known(
            tuple(map(weakref.ref, holders)),
            None if weights is None else weakref.ref(weights),
            strand.graph,
            strand.method,
            strand.rounds,
        )
        self._known.pop(_key(body), None)
        self._known[_key(body)] = self._genealogy.sources[body.graph] = known

    def changes(self, bodies: list[LiveGraph], *, everywhere: bool = False) -> list[Change]:
        """The changes to other known graphs, then to `bodies`, which a step is about to get."""
        self._camera.reread_delegates()
        keys = [_key(body) for body in bodies]
        others = [known for key, known in self._known.items() if key not in keys]
        pairs: list[tuple[Known | None, LiveGraph | None]]
        pairs = [(known, None) for known in (others if everywhere else others[-RECENT:])]
        pairs += [(self.recall(body), body) for body in bodies]
        found: list[Change] = []
        # Graphs share their weights: an edit of one is shown once, on the latest graph.
        shown: set[object] = set()
        for known, body in reversed(pairs):
            if known is None or (strand := known.strand(body)) is None:
                continue
            strand.graph = self._read(strand)
            if known.graph is not strand.graph and _differs(known, strand.graph, shown):
                found.append(Change(known.graph, strand))
            if body is None:
                known.graph, known.current = strand.graph, True
            else:
                self.remember(strand)
        return found[::-1]

    def after_step(self, given: list[LiveGraph], left: list[Strand], raised: bool) -> None:
        """A step may edit the graphs that it was given, and others that share parts with them."""
        fresh = [_key(strand.body) for strand in left]
        touched = [_key(body) for body in given]
        others = [(key, known) for key, known in self._known.items() if key not in fresh]
        for position, (key, known) in enumerate(reversed(others)):
            known.current = position < RECENT or key in touched
            if known.current and (strand := known.strand()):
                known.graph = self._read(strand)
        for strand in left:
            if raised:  # Its snapshot may be of the last whole state, not of how it was left.
                strand = replace(strand, body=strand.body.refreshed())
                strand.graph = self._read(strand)
            self.remember(strand)

    def _read(self, strand: Strand) -> Graph:
        try:
            return self._camera.read(strand.body, strand.weights)
        except Exception as error:  # noqa: BLE001
            self._fault("taking a snapshot", error)
            return UNREAD


def _key(body: LiveGraph) -> object:
    """The module, where there is one: it may be given another FX graph."""
    return body.graph if body.module is None else body.module


def _differs(known: Known, graph: Graph, shown: set[object]) -> bool:
    if UNREAD in (known.graph, graph):
        return False
    edited = False
    for _, _, level in diff(known.graph, graph, {}).levels():
        edited |= bool(level.added or level.removed or level.added_edges or level.removed_edges)
        for name, fields in level.changed.items():
            constant = level.after.by_name[name].constant
            for field in fields:
                # A step since the last reading may have edited a shared weight or memory plan.
                if field.field != "constant":
                    edited |= known.current or field.name != "spec"
                elif known.current and constant and constant.storage not in shown:
                    edited = True
                    shown.add(constant.storage or name)
    return edited
