"""Tells whether nodes of two snapshots are the same, or were made one from the other."""

from collections.abc import Container, Iterable

from graphscope.analysis.lineage import nearest_ancestors
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph


def ids_of(graph: Graph, paths: Iterable[str]) -> tuple[int, ...]:
    """Empty where lineage was not observed."""
    located = filter(None, map(graph.locate, paths))
    return tuple(level.ids[level.nodes.index(node)] for level, node in located if level.ids)


def all_ids(graph: Graph | None) -> set[int]:
    return {id_ for _, level in graph.graphs() for id_ in level.ids} if graph else set()


def origins(timeline: Timeline, ids: Iterable[int], among: Container[int]) -> list[int]:
    """The nodes in `among` that the nodes `ids` are, or else were made from."""
    lineage = timeline.recording.lineage
    if lineage is None:
        return []
    return [
        origin
        for id_ in ids
        for origin in ([id_] if id_ in among else nearest_ancestors(id_, lineage, among))
    ]


def descends(timeline: Timeline, ids: Iterable[int], among: Container[int]) -> bool:
    """Whether any of the nodes `ids` is, or was made from, one in `among`."""
    lineage = timeline.recording.lineage or {}
    queue = list(ids)
    seen = set(queue)
    for id_ in queue:
        if id_ in among:
            return True
        queue += [parent for parent in lineage.get(id_, ()) if parent not in seen]
        seen.update(lineage.get(id_, ()))
    return False


def grew_from(timeline: Timeline, later: Graph | None, earlier: Graph | None) -> bool:
    """Whether `later` is a version, or a part, of `earlier`; assumed where that was not seen."""
    if later is None or earlier is None:
        return False
    new, old = all_ids(later), all_ids(earlier)
    return timeline.recording.lineage is None or not (new and old) or descends(timeline, new, old)
