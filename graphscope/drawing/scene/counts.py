"""Counts the nodes and the changes behind a fold."""

from collections.abc import Iterable
from typing import NamedTuple

from graphscope.drawing.scene.union import Item, Level
from graphscope.model import Graph


class Tally(NamedTuple):
    nodes: int
    added: int = 0
    removed: int = 0
    changed: int = 0
    rewired: bool = False

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.rewired)


def tally_level(level: Level) -> Tally:
    if isinstance(level.subject, Graph):
        return Tally(_size(level.subject))
    counts = level.subject.counts
    nodes = _size(level.subject.after) + counts.removed
    return Tally(nodes, counts.added, counts.removed, counts.changed, bool(counts.edges))


def tally_items(items: Iterable[Item]) -> Tally:
    """Subgraphs count too. A constant with several readers counts at the first."""
    pending = list(items)
    changes = {None: 0, "added": 0, "removed": 0, "changed": 0}
    rewired = False
    inner: list[Tally] = []
    for item in pending:
        changes[item.change] += 1
        rewired = rewired or item.rewired
        if item.rows:
            pending += {source for source, _ in item.rows if source.owner is item}
        if item.dequantizes:
            pending += item.dequantizes
        if item.inner:
            inner += map(tally_level, item.inner)
    return Tally(
        len(pending) + sum(tally.nodes for tally in inner),
        changes["added"] + sum(tally.added for tally in inner),
        changes["removed"] + sum(tally.removed for tally in inner),
        changes["changed"] + sum(tally.changed for tally in inner),
        rewired or any(tally.rewired for tally in inner),
    )


def _size(graph: Graph) -> int:
    return len(graph.nodes) + sum(map(_size, graph.subgraphs.values()))
