"""Counts the nodes and the changes behind a fold."""

from collections.abc import Iterable
from typing import NamedTuple

from graphscope.analysis.wording import counted
from graphscope.drawing.scene.text import PLAIN, width
from graphscope.drawing.scene.union import SIGNS, Change, Item, Level
from graphscope.model import Graph


class FoldCounts(NamedTuple):
    nodes: int
    added: int = 0
    removed: int = 0
    changed: int = 0
    rewired: bool = False

    @property
    def fate(self) -> Change:
        """Whether all that is behind the fold came or went."""
        if not self.nodes or self.nodes not in (self.added, self.removed):
            return None
        return "added" if self.added == self.nodes else "removed"

    @property
    def words(self) -> dict[str, str | None]:
        """`63 nodes`, `−14`, `~7`, each with the change that it counts."""
        found = zip(SIGNS, self[1:4], strict=True)
        changes = {f"{SIGNS[change]}{count:,}": change for change, count in found if count}
        rewired = {"rewired": "changed"} if self.rewired else {}
        return {counted(self.nodes, "node"): None, **(changes or rewired)}

    @property
    def width(self) -> int:
        return width(" ".join(self.words), PLAIN)


def count_level(level: Level) -> FoldCounts:
    if isinstance(level.subject, Graph):
        return FoldCounts(_size(level.subject))
    counts = level.subject.counts
    nodes = _size(level.subject.after) + counts.removed
    return FoldCounts(nodes, counts.added, counts.removed, counts.changed, bool(counts.edges))


def count_items(items: Iterable[Item]) -> FoldCounts:
    """Subgraphs count too. A constant with several readers counts at the first."""
    members = list(items)
    inner: list[FoldCounts] = []
    for item in members:
        if item.rows or item.dequantizes or item.inner:
            members += {source for source, _ in item.rows if source.owner is item}
            members += item.dequantizes
            inner += map(count_level, item.inner)
    changes: list[str | None] = [item.change for item in members]
    own = len(members), *map(changes.count, SIGNS), any(item.rewired for item in members)
    nodes, added, removed, changed, rewired = map(sum, zip(own, *inner, strict=True))
    return FoldCounts(nodes, added, removed, changed, bool(rewired))


def _size(graph: Graph) -> int:
    return len(graph.nodes) + sum(map(_size, graph.subgraphs.values()))
