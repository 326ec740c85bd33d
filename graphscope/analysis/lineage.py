"""The one walk over lineage, and the ids that it starts from."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TypeAlias
from weakref import WeakKeyDictionary

from graphscope.model import Graph, Lineage

Links: TypeAlias = Mapping[int, Iterable[int]]
Crosses: TypeAlias = Callable[[int, int, int], bool]
"""Whether to follow a link, given the child, the parent and its rank among the child's parents."""

_ids_by_path: WeakKeyDictionary[Graph, dict[str, int]] = WeakKeyDictionary()


def walk(
    ids: Iterable[int], links: Links, stop: Container[int] = (), crosses: Crosses | None = None
) -> Iterator[int]:
    """Yields what `ids` come from, closest first. It goes no further than the ids in `stop`."""
    queue = list(ids)
    seen = set(queue)
    for child in queue:
        for rank, parent in enumerate(links.get(child, ())):
            if parent not in seen and (crosses is None or crosses(child, parent, rank)):
                seen.add(parent)
                yield parent
                if parent not in stop:
                    queue.append(parent)


def ancestors(ids: Iterable[int], links: Links | None) -> set[int]:
    """These ids and all that they come from."""
    own = set(ids)
    return own.union(walk(own, links or {}))


def nearest_ancestors(
    id_: int, links: Links, among: Container[int], crosses: Crosses | None = None
) -> list[int]:
    """The first ids in `among` on each way back from `id_`, closest first."""
    return [ancestor for ancestor in walk((id_,), links, among, crosses) if ancestor in among]


def origins(ids: Iterable[int], lineage: Lineage | None, among: Container[int]) -> list[int]:
    """The nodes in `among` that the nodes `ids` are, or else were made from."""
    if lineage is None:
        return []
    found = []
    for id_ in ids:
        if id_ in among:
            found.append(id_)
        else:
            found += nearest_ancestors(id_, lineage, among)
    return found


def names_by_id(graph: Graph) -> dict[int, str]:
    """The ids of one level; empty if it has none."""
    return dict(zip(graph.ids, graph.names, strict=False))


def all_ids(graph: Graph | None) -> set[int]:
    ids: set[int] = set()
    if graph:
        for _, level in graph.graphs():
            ids.update(level.ids)
    return ids


def ids_of(graph: Graph | None, paths: Iterable[str]) -> tuple[int, ...]:
    """The ids of the nodes at `paths`. It is empty where lineage was not observed."""
    if graph is None:
        return ()
    if graph not in _ids_by_path:
        _ids_by_path[graph] = _index_ids(graph)
    ids = _ids_by_path[graph]
    return tuple(ids[path] for path in paths if path in ids)


def _index_ids(graph: Graph) -> dict[str, int]:
    ids = {}
    for prefix, level in graph.graphs():
        for id_, name in names_by_id(level).items():
            ids[prefix + name] = id_
    return ids


class Descent:
    """Which nodes of one graph the nodes of a later graph were seen to come from, or replace."""

    def __init__(self, before: Graph, after: Graph, lineage: Lineage | None) -> None:
        self.lineage = lineage or {}
        self.old = {} if lineage is None else names_by_id(before)
        self.new = {} if lineage is None else names_by_id(after)
        self._newest = max(self.new, default=0)

    def parents(self, id_: int) -> list[str]:
        """Names in the earlier graph, closest first."""
        ids = nearest_ancestors(id_, self.lineage, self.old, self._is_linked_yet)
        return [self.old[parent] for parent in ids]

    def _is_linked_yet(self, child: int, parent: int, rank: int) -> bool:
        """Lineage covers the whole recording, so it also has what a node absorbs only later."""
        is_absorbed = rank > 0 or parent > child
        still_to_come = parent in self.new or parent > self._newest
        return not (is_absorbed and still_to_come)
