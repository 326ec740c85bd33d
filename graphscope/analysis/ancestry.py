"""Walks observed lineage back to the nodes of an earlier graph."""

from collections.abc import Container

from graphscope.model import Graph, Lineage


def names_by_id(graph: Graph) -> dict[int, str]:
    """The ids of one level; empty if it has none."""
    return {id_: node.name for id_, node in zip(graph.ids, graph.nodes, strict=False)}


def nearest_ancestors(id_: int, lineage: Lineage, among: Container[int]) -> list[int]:
    """The first ids in `among` on each way back from `id_`, closest first."""
    found: list[int] = []
    seen, queue = {id_}, [id_]
    for current in queue:
        for parent in lineage.get(current, ()):
            if parent not in seen:
                seen.add(parent)
                (found if parent in among else queue).append(parent)
    return found
