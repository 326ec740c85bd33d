"""Walks observed lineage back to the nodes of an earlier graph."""

from collections.abc import Container

from graphscope.model import Graph, Lineage


def names_by_id(graph: Graph) -> dict[int, str]:
    """The ids of one level; empty if it has none."""
    return dict(zip(graph.ids, graph.names, strict=False))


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


class Descent:
    """Which nodes of one graph the nodes of a later graph were seen to come from, or replace."""

    def __init__(self, before: Graph, after: Graph, lineage: Lineage | None) -> None:
        self.lineage = lineage or {}
        self.old = {} if lineage is None else names_by_id(before)
        self.new = {} if lineage is None else names_by_id(after)
        self._newest = max(self.new, default=0)

    def parents(self, id_: int) -> list[str]:
        """Names in the earlier graph, closest first."""
        found: list[str] = []
        seen, queue = {id_}, [id_]
        for current in queue:
            for rank, parent in enumerate(self.lineage.get(current, ())):
                # Lineage covers the whole recording: leave out what the node only absorbs later.
                absorbed = rank > 0 or parent > current
                if parent in seen or (absorbed and (parent in self.new or parent > self._newest)):
                    continue
                seen.add(parent)
                if parent in self.old:
                    found.append(self.old[parent])
                else:
                    queue.append(parent)
        return found
