"""Puts tags on a snapshot, for tools that group nodes without writing to their meta."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from graphscope.model import FrozenDict, Graph, Partition


@dataclass(slots=True)
class Tags:
    by_id: Mapping[int, str]
    partitions: Mapping[str, Partition]
    _tagged: dict[Graph, Graph] = field(default_factory=dict)

    def on(self, graph: Graph) -> Graph:
        """Tags the graph's top level. It gives the same object for the same snapshot."""
        if graph not in self._tagged:
            nodes = []
            for id_, node in zip(graph.ids, graph.nodes, strict=True):
                takes_tag = id_ in self.by_id and not node.tag
                nodes.append(replace(node, tag=self.by_id[id_]) if takes_tag else node)
            partitions = FrozenDict({**self.partitions, **graph.partitions})
            self._tagged[graph] = replace(graph, nodes=tuple(nodes), partitions=partitions)
        return self._tagged[graph]
