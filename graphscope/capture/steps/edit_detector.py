"""Watches graphs between the outermost steps, for edits that no hook saw."""

import weakref
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from graphscope.analysis.diff.diff import diff
from graphscope.capture.snapshot.meta import ReportGap
from graphscope.capture.snapshot.reader import SnapshotReader
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.programs import UNREAD, TrackedGraph
from graphscope.model import Graph, Parent

RECENT = 4
"""How many graphs are read again around every outermost step. The rest wait until they are used."""


@dataclass(slots=True, eq=False)
class KnownGraph:
    """A graph that an outermost step was given or left. It is not kept alive."""

    holders: tuple[weakref.ref[Any], ...]
    """Its program, module and FX graph, as far as there were any."""
    weights: weakref.ref[Any] | None
    snapshot: Graph
    method: str | None
    rounds: int
    left_by: Parent | None
    is_current: bool = True
    """False once a step has run without it being read again afterwards."""

    def live(self) -> LiveGraph | None:
        """None if it has been freed."""
        for holder in self.holders:
            if live := live_graph_of(holder()):
                return live
        return None

    def tracked(self, live: LiveGraph) -> TrackedGraph:
        """`live` is this graph, or a copy of it."""
        weights = live.program
        if weights is None and self.weights is not None:
            weights = self.weights()
        return TrackedGraph(live, self.snapshot, weights, self.method, self.rounds, self.left_by)


class Edit(NamedTuple):
    before: Graph
    graph: TrackedGraph
    """As it is now."""


class EditDetector:
    def __init__(self, reader: SnapshotReader, lineage: LiveLineage, report_gap: ReportGap) -> None:
        self._reader = reader
        self._lineage = lineage
        self._report_gap = report_gap
        self._known: weakref.WeakKeyDictionary[Any, KnownGraph] = weakref.WeakKeyDictionary()
        """The latest last."""

    def recall(self, live: LiveGraph) -> KnownGraph | None:
        """What was last seen of this graph, or of the graph that it is a copy of."""
        return self._known.get(_key(live)) or self._lineage.graph_facts.get(live.graph)

    def remember(self, graph: TrackedGraph) -> None:
        live = graph.live
        holders = (live.program, live.module, live.graph)
        known = KnownGraph(
            tuple(weakref.ref(holder) for holder in holders if holder is not None),
            None if graph.weights is None else weakref.ref(graph.weights),
            graph.snapshot,
            graph.method,
            graph.rounds,
            graph.left_by,
        )
        self._known.pop(_key(live), None)
        self._known[_key(live)] = known
        self._lineage.graph_facts[live.graph] = known

    def find_edits(self, given: list[LiveGraph], *, everywhere: bool = False) -> list[Edit]:
        """The edits of recent graphs, or of all, and then those of the graphs given to a step."""
        self._reader.forget_delegates()
        given_keys = [_key(live) for live in given]
        others = [known for key, known in self._known.items() if key not in given_keys]
        if not everywhere:
            others = others[-RECENT:]
        recalled = [(self.recall(live), live) for live in given]

        # Graphs share their weights. An edit of one is shown once, on the latest graph.
        shown_weights: set[object] = set()
        edits: list[Edit] = []

        def is_shown(live: LiveGraph) -> bool:
            """Modules may share an FX graph too, as `prepare_pt2e`'s result does with its input."""
            return any(edit.graph.live.graph is live.graph for edit in edits)

        def compare(known: KnownGraph, live: LiveGraph) -> TrackedGraph:
            graph = known.tracked(live)
            graph.snapshot = self._read(graph)
            if not is_shown(live) and _is_edited(known, graph.snapshot, shown_weights):
                edits.insert(0, Edit(known.snapshot, graph))
            return graph

        for known, live in reversed(recalled):
            if known is not None:
                self.remember(compare(known, live))
        for other in reversed(others):
            if still_live := other.live():
                other.snapshot = compare(other, still_live).snapshot
                other.is_current = True
        return edits

    def after_step(self, given: list[LiveGraph], left: list[TrackedGraph], raised: bool) -> None:
        """A step may edit the graphs that it was given, and others that share parts with them."""
        left_keys = [_key(graph.live) for graph in left]
        given_keys = [_key(live) for live in given]
        others = [(key, known) for key, known in self._known.items() if key not in left_keys]
        for age, (key, known) in enumerate(reversed(others)):
            known.is_current = age < RECENT or key in given_keys
            if known.is_current and (live := known.live()):
                known.snapshot = self._read(known.tracked(live))
        for graph in left:
            if raised:  # Its snapshot may be of the last whole state, not of how it was left.
                graph = replace(graph, live=graph.live.refreshed())
                graph.snapshot = self._read(graph)
            self.remember(graph)

    def _read(self, graph: TrackedGraph) -> Graph:
        try:
            return self._reader.read(graph.live, graph.weights)
        except Exception as error:  # noqa: BLE001
            self._report_gap("taking a snapshot", error)
            return UNREAD


def _key(live: LiveGraph) -> object:
    """The module, where there is one: it may be given another FX graph."""
    return live.graph if live.module is None else live.module


def differs(old: Graph, new: Graph) -> bool:
    if old is new or UNREAD in (old, new):
        return False
    return bool(diff(old, new, {}))


def _is_edited(known: KnownGraph, snapshot: Graph, shown_weights: set[object]) -> bool:
    """Adds the weights that were edited to `shown_weights`."""
    if known.snapshot is snapshot or UNREAD in (known.snapshot, snapshot):
        return False
    edited = False
    for _, _, level in diff(known.snapshot, snapshot, {}).levels():
        if level.added or level.removed or level.added_edges or level.removed_edges:
            edited = True
        for name, changes in level.changed.items():
            constant = level.after.by_name[name].constant
            for change in changes:
                is_weight = change.field == "constant"
                if not known.is_current and (is_weight or change.name == "spec"):
                    continue  # A step since then may have edited a shared weight or memory plan.
                if not is_weight:
                    edited = True
                elif constant and constant.storage not in shown_weights:
                    edited = True
                    shown_weights.add(constant.storage or name)
    return edited
