"""Takes the snapshots with which a step begins and ends, and passes its graphs on."""

from dataclasses import replace
from typing import Any

from graphscope.capture.snapshot.meta import ReportGap
from graphscope.capture.snapshot.reader import SnapshotReader
from graphscope.capture.snapshot.targets import LiveGraph, live_graphs_of
from graphscope.capture.steps.calls import CallStack, RunningStep
from graphscope.capture.steps.edit_detector import EditDetector
from graphscope.capture.steps.instrument import Live
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.programs import UNREAD, TrackedGraph, find_place, with_part
from graphscope.capture.steps.requests import StepRequest
from graphscope.model import Graph


class GraphTracker:
    def __init__(
        self, calls: CallStack, reader: SnapshotReader, lineage: LiveLineage, report_gap: ReportGap
    ) -> None:
        self.edits = EditDetector(reader, lineage, report_gap)
        self._calls = calls
        self._reader = reader
        self._lineage = lineage
        self._report_gap = report_gap

    def read_given(self, request: StepRequest) -> list[TrackedGraph] | None:
        """The graphs that a step begins with. None if a tool only works on a helper graph."""
        takes_any = request.own_program or request.is_named_block or not self._calls.inside_tool
        graphs = []
        for method, live in live_graphs_of(request.target).items():
            graph = TrackedGraph(live) if request.own_program else self._in_outer_step(live, method)
            if graph is None:
                if not takes_any:
                    return None
                known = self.edits.recall(live)
                graph = known.tracked(live) if known else TrackedGraph(live)
            graph.method = method or graph.method or request.method
            if not graph.branch:
                graph.weights = request.weights or self._calls.weights_around() or graph.weights
            self.read(graph, live)
            graphs.append(graph)
        if not graphs and not takes_any:
            return None
        return graphs

    def _in_outer_step(self, live: LiveGraph, method: str | None) -> TrackedGraph | None:
        """None if `live` is no part of the enclosing step's graphs."""
        outer_step = self._calls.innermost
        if outer_step is None:
            return None
        likeliest_first = sorted(outer_step.graphs, key=lambda graph: graph.method != method)
        place = find_place(live, likeliest_first, self._lineage)
        if place is None:
            return None
        return replace(place.graph, live=live, outer=place.graph, branch=place.branch)

    def read(self, graph: TrackedGraph, live: LiveGraph) -> None:
        """Makes `live` the graph's latest version, and takes a snapshot of it."""
        graph.live = live
        try:
            if graph.branch:
                graph.snapshot = with_part(graph.snapshot, graph.branch, self._reader.read(live))
            else:
                graph.weights = live.program or graph.weights
                graph.snapshot = self._reader.read(live, graph.weights)
        except Exception as error:  # noqa: BLE001
            self._report_gap("taking a snapshot", error)
            graph.snapshot = UNREAD

    def read_returned(self, step: RunningStep, target: Any) -> None:
        """Makes the graphs that a step returned its own."""
        graphs = []
        for method, live in live_graphs_of(target).items():
            predecessor = _predecessor(step.graphs, method)
            graph = replace(predecessor) if predecessor else TrackedGraph(live)
            graph.method = method or graph.method
            self.read(graph, live)
            graphs.append(graph)
        step.graphs = graphs

    def read_edited(self, step: RunningStep, raised: bool) -> Any:
        """Reads the graphs of a step that returned none, and gives them as a target.

        A pass has edited what it was given. A stage is left with the last graph made inside it.
        """
        in_place = step.request.is_named_block or (step.kind in ("pass", "query") and not raised)
        for position, graph in enumerate(step.graphs):
            live = step.given[position] if in_place else graph.live
            self.read(graph, live.refreshed())
        if len(step.graphs) == 1:
            return step.graphs[0].live.target
        return {graph.method: graph.live.target for graph in step.graphs} or None

    def snapshot_of(self, graphs: list[TrackedGraph]) -> Graph | None:
        """One graph for all the methods. None if there are none, or one could not be read."""
        if any(graph.snapshot is UNREAD for graph in graphs):
            return None
        return self._reader.join({graph.method: graph.snapshot for graph in graphs})

    def for_instruments(self, target: Any, graphs: list[TrackedGraph]) -> Live | None:
        snapshot = self.snapshot_of(graphs)
        if snapshot is None:
            return None
        if len(graphs) > 1:
            return Live(target, None, snapshot, self._lineage.so_far)
        (graph,) = graphs
        weights = graph.weights if graph.live.program is None else None
        return Live(target, weights, snapshot, self._lineage.so_far, graph.branch)


def _predecessor(graphs: list[TrackedGraph], method: str | None) -> TrackedGraph | None:
    """The graph from which a step made that method. A lone graph is the source of all."""
    if len(graphs) == 1:
        return graphs[0]
    return next((graph for graph in graphs if graph.method == method), None)
