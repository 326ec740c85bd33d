"""Finds a node, by its id, in any graph of a recording."""

from collections import defaultdict
from collections.abc import Container
from functools import cached_property
from itertools import count
from typing import NamedTuple

from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node
from graphscope.model.traits import DISCARDED


class Located(NamedTuple):
    prefix: str
    graph: Graph
    """The level that holds the node."""
    node: Node

    @property
    def path(self) -> str:
        return self.prefix + self.node.name


class _Entry(NamedTuple):
    position: int
    """In graph order, over all levels."""
    located: Located


class NodeIndex:
    """Without lineage each graph's nodes get ids of their own, and only diffs link them."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._spare_ids = count(-1, -1)
        self._nodes: dict[Graph, dict[int, Node]] = {}
        self._ids: dict[Graph, dict[str, int]] = {}
        self._entries: dict[Graph, dict[int, list[_Entry]]] = {}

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
        entries = self._entries_of(graph).get(id_)
        return entries[0].located if entries else None

    def ids(self, graph: Graph | None) -> Container[int]:
        """Those on any of its levels."""
        return self._entries_of(graph)

    def among(self, graph: Graph | None, ids: set[int]) -> list[Located]:
        """The nodes with any of these ids, in graph order."""
        by_id = self._entries_of(graph)
        entries = [entry for id_ in ids for entry in by_id.get(id_, ())]
        return [entry.located for entry in sorted(entries)]

    def _entries_of(self, graph: Graph | None) -> dict[int, list[_Entry]]:
        if graph is None:
            return {}
        if graph not in self._entries:
            by_id: dict[int, list[_Entry]] = {}
            positions = count()
            for prefix, level in graph.graphs():
                for id_, node in self.nodes(level).items():
                    entry = _Entry(next(positions), Located(prefix, level, node))
                    by_id.setdefault(id_, []).append(entry)
            self._entries[graph] = by_id
        return self._entries[graph]

    @cached_property
    def given_to(self) -> dict[int, list[int]]:
        """For each id, the ends of the steps that were given it and may have changed its level."""
        ends = defaultdict(list)
        for boundary, (step, side) in enumerate(self.timeline.boundaries):
            if DISCARDED in step.traits and self.timeline.changed(step.index):
                continue
            if side == "after" and step.before and step.after and step.before is not step.after:
                for id_ in self._on_changed_levels(step.before, step.after):
                    ends[id_].append(boundary)
        return ends

    def _on_changed_levels(self, before: Graph, after: Graph) -> set[int]:
        kept_levels = {level for _, level in after.graphs()}
        ids: set[int] = set()
        for _, level in before.graphs():
            if level not in kept_levels:
                ids.update(self.nodes(level))
        return ids

    @cached_property
    def first_seen(self) -> dict[int, int]:
        """For each id, the position in `Timeline.boundaries` of the first graph that has it."""
        first_boundaries: dict[Graph, int] = {}
        for boundary in range(len(self.timeline.boundaries)):
            graph = self.graph_at(boundary)
            if graph is not None and graph not in first_boundaries:
                for _, level in graph.graphs():
                    first_boundaries.setdefault(level, boundary)
        levels = [(self.nodes(level), boundary) for level, boundary in first_boundaries.items()]
        # Going backwards lets the earliest level have the last word, with no test for each node.
        first: dict[int, int] = {}
        for nodes, boundary in reversed(levels):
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
