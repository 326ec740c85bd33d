"""Finds a node, by its id, in any graph of a recording."""

from collections import defaultdict
from collections.abc import Mapping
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
        self._places: dict[Graph | None, dict[int, list[tuple[int, Located]]]] = {}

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
        places = self.ids(graph).get(id_)
        return places[0][1] if places else None

    def ids(self, graph: Graph | None) -> Mapping[int, list[tuple[int, Located]]]:
        """For each id on any of its levels, the nodes, each with its place in graph order."""
        if graph not in self._places:
            places = self._places[graph] = {}
            order = count()
            for prefix, level in graph.graphs() if graph else ():
                for id_, node in self.nodes(level).items():
                    places.setdefault(id_, []).append((next(order), Located(prefix, level, node)))
        return self._places[graph]

    def among(self, graph: Graph | None, ids: set[int]) -> list[Located]:
        """The nodes with any of these ids, in graph order."""
        places = self.ids(graph)
        return [found for _, found in sorted(each for id_ in ids for each in places.get(id_, ()))]

    @cached_property
    def given_to(self) -> dict[int, list[int]]:
        """For each id, the ends of the steps that were given it and may have changed its level."""
        ends = defaultdict(list)
        for boundary, (step, side) in enumerate(self.timeline.boundaries):
            if side == "after" and step.before and step.after and step.before is not step.after:
                left = {level for _, level in step.after.graphs()}
                levels = (level for _, level in step.before.graphs() if level not in left)
                for id_ in set().union(*map(self.nodes, levels)):
                    ends[id_].append(boundary)
        return ends

    @cached_property
    def first_seen(self) -> dict[int, int]:
        """For each id, the position in `Timeline.boundaries` of the first graph that has it."""
        first: dict[int, int] = {}
        met: set[Graph] = set()
        batches = []
        for boundary in range(len(self.timeline.boundaries)):
            graph = self.graph_at(boundary)
            if graph is not None and graph not in met:
                for _, level in graph.graphs():
                    if level not in met:
                        met.add(level)
                        batches.append((self.nodes(level), boundary))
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
