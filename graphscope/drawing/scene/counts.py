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
    def has_changed_nodes(self) -> bool:
        return self.added + self.removed + self.changed > 0

    @property
    def whole_change(self) -> Change:
        """`added` or `removed`, if that holds for every node behind the fold."""
        if self.nodes == 0:
            return None
        if self.added == self.nodes:
            return "added"
        if self.removed == self.nodes:
            return "removed"
        return None

    @property
    def change(self) -> Change:
        """What the fold as a whole went through."""
        if self.whole_change:
            return self.whole_change
        return "changed" if self.has_changed_nodes or self.rewired else None

    @property
    def words(self) -> dict[str, str | None]:
        """`63 nodes`, `−14`, `~7`, each with the change that it counts."""
        words: dict[str, str | None] = {counted(self.nodes, "node"): None}
        counts = {"added": self.added, "removed": self.removed, "changed": self.changed}
        for change, count in counts.items():
            if count > 0:
                words[f"{SIGNS[change]}{count:,}"] = change
        if self.rewired and not self.has_changed_nodes:
            words["rewired"] = "changed"
        return words

    @property
    def width(self) -> int:
        return width(" ".join(self.words), PLAIN)

    def plus(self, other: "FoldCounts") -> "FoldCounts":
        return FoldCounts(
            self.nodes + other.nodes,
            self.added + other.added,
            self.removed + other.removed,
            self.changed + other.changed,
            self.rewired or other.rewired,
        )


def count_level(level: Level) -> FoldCounts:
    if isinstance(level.subject, Graph):
        return FoldCounts(_size(level.subject))
    counts = level.subject.counts
    nodes = _size(level.subject.after) + counts.removed
    return FoldCounts(nodes, counts.added, counts.removed, counts.changed, counts.edges > 0)


def count_items(items: Iterable[Item]) -> FoldCounts:
    """Subgraphs count too. A constant with several readers counts at the first."""
    members = list(items)
    subgraphs: list[Level] = []
    # The list grows while it is read, so that what is inside a member is looked into as well.
    for item in members:
        if item.rows:
            members += {link.source for link in item.rows if link.source.owner is item}
        members += item.dequantizes
        subgraphs += item.inner
    changes = [item.change for item in members]
    total = FoldCounts(
        nodes=len(members),
        added=changes.count("added"),
        removed=changes.count("removed"),
        changed=changes.count("changed"),
        rewired=any(item.rewired for item in members),
    )
    for level in subgraphs:
        total = total.plus(count_level(level))
    return total


def _size(graph: Graph) -> int:
    return len(graph.nodes) + sum(map(_size, graph.subgraphs.values()))
