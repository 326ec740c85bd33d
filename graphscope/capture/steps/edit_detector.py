"""Watches graphs between the outermost steps, for changes that no hook saw."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

from graphscope.analysis.diff.diff import diff
from graphscope.capture.snapshot.meta import ReportGap
from graphscope.capture.snapshot.reader import SnapshotReader
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.programs import UNREAD, Method
from graphscope.model import Graph, Parent

RECENT = 4
"""How many graphs are read again around every outermost step. The rest wait until they are used."""


@dataclass(slots=True, eq=False)
class Known:
    """A graph that an outermost step was given or gave. It is not kept alive."""

    holders: tuple[weakref.ref[Any], ...]
    """Its program, module and FX graph, as far as there were any."""
    weights: weakref.ref[Any] | None
    graph: Graph
    name: str | None
    rounds: int
    left_by: Parent | None
    current: bool = True
    """False once a step has run without it being read again afterwards."""

    def method(self, live: LiveGraph | None = None) -> Method | None:
        alive = (live_graph_of(holder()) for holder in self.holders)
        live = live or next(filter(None, alive), None)
        weights = self.weights() if self.weights else None
        if live is None:
            return None
        return Method(
            live, self.graph, live.program or weights, self.name, self.rounds, self.left_by
        )


class EditDetector:
    def __init__(self, reader: SnapshotReader, lineage: LiveLineage, report_gap: ReportGap) -> None:
        self._report_gap = report_gap
        self._reader = reader
        self._lineage = lineage
        self._known: weakref.WeakKeyDictionary[Any, Known] = weakref.WeakKeyDictionary()

    def recall(self, live: LiveGraph) -> Known | None:
        """What was last seen of this graph, or of the graph that it is a copy of."""
        known = self._known.get(_key(live))
        return known or self._lineage.sources.get(live.graph)

    def remember(self, method: Method) -> None:
        live, weights = method.live, method.weights
        holders = [
            holder for holder in (live.program, live.module, live.graph) if holder is not None
        ]
        known = Known(
            tuple(map(weakref.ref, holders)),
            None if weights is None else weakref.ref(weights),
            method.graph,
            method.name,
            method.rounds,
            method.left_by,
        )
        self._known.pop(_key(live), None)
        self._known[_key(live)] = self._lineage.sources[live.graph] = known

    def changes(
        self, graphs: list[LiveGraph], *, everywhere: bool = False
    ) -> list[tuple[Graph, Method]]:
        """Each edited graph as it was and as it is: other known ones, then a step's `graphs`."""
        self._reader.reread_delegates()
        keys = [_key(live) for live in graphs]
        others = [known for key, known in self._known.items() if key not in keys]
        pairs: list[tuple[Known | None, LiveGraph | None]]
        pairs = [(known, None) for known in (others if everywhere else others[-RECENT:])]
        pairs += [(self.recall(live), live) for live in graphs]
        found: list[tuple[Graph, Method]] = []
        # Graphs share their weights: an edit of one is shown once, on the latest graph.
        shown: set[object] = set()
        for known, live in reversed(pairs):
            if known is None or (method := known.method(live)) is None:
                continue
            method.graph = self._read(method)
            if known.graph is not method.graph and _edited(known, method.graph, shown):
                found.append((known.graph, method))
            if live is None:
                known.graph, known.current = method.graph, True
            else:
                self.remember(method)
        return found[::-1]

    def after_step(self, given: list[LiveGraph], left: list[Method], raised: bool) -> None:
        """A step may edit the graphs that it was given, and others that share parts with them."""
        fresh = [_key(method.live) for method in left]
        touched = [_key(live) for live in given]
        others = [(key, known) for key, known in self._known.items() if key not in fresh]
        for position, (key, known) in enumerate(reversed(others)):
            known.current = position < RECENT or key in touched
            if known.current and (method := known.method()):
                known.graph = self._read(method)
        for method in left:
            if raised:  # Its snapshot may be of the last whole state, not of how it was left.
                method = replace(method, live=method.live.refreshed())
                method.graph = self._read(method)
            self.remember(method)

    def _read(self, method: Method) -> Graph:
        try:
            return self._reader.read(method.live, method.weights)
        except Exception as error:  # noqa: BLE001
            self._report_gap("taking a snapshot", error)
            return UNREAD


def _key(live: LiveGraph) -> object:
    """The module, where there is one: it may be given another FX graph."""
    return live.graph if live.module is None else live.module


def differs(old: Graph, new: Graph) -> bool:
    return old is not new and UNREAD not in (old, new) and bool(diff(old, new, {}))


def _edited(known: Known, graph: Graph, shown: set[object]) -> bool:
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
