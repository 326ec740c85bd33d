"""Finds a node, by its id, in any graph of a recording."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import NamedTuple

from graphscope.analysis.timeline import Side, Timeline
from graphscope.model import Graph, Node


class Sighting(NamedTuple):
    prefix: str
    graph: Graph
    """The level that holds the node."""
    node: Node

    @property
    def path(self) -> str:
        return self.prefix + self.node.name


class NodeIndex:
    """Without lineage each graph's nodes get ids of their own, and only diffs link them."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._spare_ids = count(-1, -1)
        self._nodes: dict[Graph, dict[int, Node]] = {}
        self._ids: dict[Graph, dict[str, int]] = {}
        self._levels: dict[Graph, list[tuple[str, Graph, dict[int, Node]]]] = {}

    def nodes(self, level: Graph) -> dict[int, Node]:
        if level not in self._nodes:
            observed = level.ids and self.timeline.recording.lineage is not None
            ids = level.ids if observed else self._spare_ids
            self._nodes[level] = dict(zip(ids, level.nodes, strict=False))
        return self._nodes[level]

    def id_of(self, level: Graph, name: str) -> int | None:
        if level not in self._ids:
            self._ids[level] = {node.name: id_ for id_, node in self.nodes(level).items()}
        return self._ids[level].get(name)

    def find(self, graph: Graph | None, id_: int) -> Sighting | None:
        """The outermost node of that id: a delegate's input may share one with what feeds it."""
        for prefix, level, nodes in self._levels_of(graph):
            if id_ in nodes:
                return Sighting(prefix, level, nodes[id_])
        return None

    def among(self, graph: Graph | None, ids: set[int]) -> Iterator[Sighting]:
        """The nodes with any of these ids, in graph order."""
        for prefix, level, nodes in self._levels_of(graph):
            if not ids.isdisjoint(nodes):
                yield from (Sighting(prefix, level, n) for id_, n in nodes.items() if id_ in ids)

    @cached_property
    def first_seen(self) -> dict[int, int]:
        """For each id, the position in `Timeline.boundaries` of the first graph that has it."""
        first: dict[int, int] = {}
        met: set[Graph] = set()
        batches = []
        for moment in range(len(self.timeline.boundaries)):
            graph = self.graph_at(moment)
            if graph is not None and graph not in met:
                for _, level, nodes in self._levels_of(graph):
                    if level not in met:
                        met.add(level)
                        batches.append((nodes, moment))
        for nodes, moment in reversed(batches):
            first.update(dict.fromkeys(nodes, moment))
        return first

    def graph_at(self, moment: int) -> Graph | None:
        step, side = self.timeline.boundaries[moment]
        return step.before if side == "before" else step.after

    def moment(self, index: int, side: Side) -> int:
        return self._moments[index, side]

    @cached_property
    def _moments(self) -> dict[tuple[int, Side], int]:
        return {(step.index, side): at for at, (step, side) in enumerate(self.timeline.boundaries)}

    def _levels_of(self, graph: Graph | None) -> list[tuple[str, Graph, dict[int, Node]]]:
        if graph is None:
            return []
        if graph not in self._levels:
            self._levels[graph] = [(at, level, self.nodes(level)) for at, level in graph.graphs()]
        return self._levels[graph]
