"""Finds a node, by its id, in any graph of a recording."""

from collections import ChainMap, defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import count
from typing import NamedTuple

from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node


class Located(NamedTuple):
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
            observed = level.ids and self.timeline.lineage is not None
            ids = level.ids if observed else self._spare_ids
            self._nodes[level] = dict(zip(ids, level.nodes, strict=False))
        return self._nodes[level]

    def id_of(self, level: Graph, name: str) -> int | None:
        if level not in self._ids:
            self._ids[level] = {node.name: id_ for id_, node in self.nodes(level).items()}
        return self._ids[level].get(name)

    def find(self, graph: Graph | None, id_: int) -> Located | None:
        """The outermost node of that id: a delegate's input may share one with what feeds it."""
        for prefix, level, nodes in self._levels_of(graph):
            if id_ in nodes:
                return Located(prefix, level, nodes[id_])
        return None

    def ids(self, graph: Graph | None) -> Container[int]:
        """Those of all its levels."""
        return ChainMap(*(nodes for _, _, nodes in self._levels_of(graph)))

    def among(self, graph: Graph | None, ids: set[int]) -> Iterator[Located]:
        """The nodes with any of these ids, in graph order."""
        for prefix, level, nodes in self._levels_of(graph):
            if not ids.isdisjoint(nodes):
                yield from (Located(prefix, level, n) for id_, n in nodes.items() if id_ in ids)

    @cached_property
    def first_seen(self) -> dict[int, int]:
        """For each id, the position in `Timeline.boundaries` of the first graph that has it."""
        first: dict[int, int] = {}
        met: set[Graph] = set()
        batches = []
        for boundary in range(len(self.timeline.boundaries)):
            graph = self.graph_at(boundary)
            if graph is not None and graph not in met:
                for _, level, nodes in self._levels_of(graph):
                    if level not in met:
                        met.add(level)
                        batches.append((nodes, boundary))
        for nodes, boundary in reversed(batches):
            first.update(dict.fromkeys(nodes, boundary))
        return first

    def graph_at(self, boundary: int) -> Graph | None:
        step, side = self.timeline.boundaries[boundary]
        return step.before if side == "before" else step.after

    @cached_property
    def made_into(self) -> dict[int, list[int]]:
        """For each id, the later nodes that were made from it."""
        children = defaultdict(list)
        for child, parents in (self.timeline.lineage or {}).items():
            first = next(iter(parents), child)
            if self.first_seen.get(child, 0) > self.first_seen.get(first, 0):
                children[first].append(child)
        return children

    def _levels_of(self, graph: Graph | None) -> list[tuple[str, Graph, dict[int, Node]]]:
        if graph is None:
            return []
        if graph not in self._levels:
            self._levels[graph] = [(at, level, self.nodes(level)) for at, level in graph.graphs()]
        return self._levels[graph]
