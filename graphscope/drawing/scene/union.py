"""Merges one level of a diff into a single graph that holds the nodes and edges of both sides."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.diff.fields import FieldChange
from graphscope.model import Graph, Node

Change: TypeAlias = Literal["added", "removed", "changed"] | None
SIGNS = {"added": "+", "removed": "−", "changed": "~"}


class Level(NamedTuple):
    """A graph or a diff, with the prefix of its nodes' paths on each side."""

    subject: Graph | Diff
    before: str = ""
    after: str = ""
    name: str = ""
    change: Change = None
    """Set for a subgraph that only one side has."""

    @property
    def graph(self) -> Graph:
        if isinstance(self.subject, Graph):
            return self.subject
        return self.subject.before if self.change == "removed" else self.subject.after

    @property
    def key(self) -> str:
        """Its key as a group, and the start of the keys of the groups in it."""
        return f"removed:{self.before}" if self.change == "removed" else self.after

    @property
    def has_changes(self) -> bool:
        return isinstance(self.subject, Diff) and bool(self.subject)

    def holds(self, path: str) -> bool:
        """Whether a node with this path is drawn in it, or in a subgraph of it."""
        if isinstance(self.subject, Graph):
            return _has_node(self.subject, self.after, path)
        if _has_node(self.subject.after, self.after, path):
            return True
        return self.subject.counts.removed > 0 and _has_node(self.subject.before, self.before, path)

    def sublevels(self) -> "Iterator[Level]":
        if isinstance(self.subject, Graph):
            for name, graph in self.subject.subgraphs.items():
                yield self._sublevel(graph, name, name)
            return
        for sub in self.subject.subdiffs:
            if sub.before is not None and sub.after is not None:
                yield self._sublevel(sub.diff, sub.before, sub.after)
            elif sub.after is not None:
                yield self._sublevel(sub.diff, sub.after, sub.after, "added")
            elif sub.before is not None:
                yield self._sublevel(sub.diff, sub.before, sub.before, "removed")

    def _sublevel(
        self, subject: Graph | Diff, old_name: str, name: str, change: Change = None
    ) -> "Level":
        return Level(subject, f"{self.before}{old_name}/", f"{self.after}{name}/", name, change)


def _has_node(graph: Graph, prefix: str, path: str) -> bool:
    return path.startswith(prefix) and graph.locate(path.removeprefix(prefix)) is not None


class Link(NamedTuple):
    """An edge, as its reader sees it."""

    source: "Item"
    change: Change = None


@dataclass(slots=True, eq=False)
class Item:
    """A node of either side. Merging and inlining fill it in; after that it is only read."""

    node: Node
    path: str
    change: Change = None
    old: Node | None = None
    """In a diff, what it was before."""
    fields: tuple[FieldChange, ...] = ()
    rewired: bool = False
    """Whether it gained or lost an input."""
    inputs: list[Link] = field(default_factory=list)
    late: tuple[Link, ...] = ()
    """Inputs that would close a cycle, as when a pass swaps two ops. They are drawn as stubs."""
    inner: tuple[Level, ...] = ()
    """The branches or the delegate that it names."""
    taken_by: Level | None = None
    """For a removed node, the new delegate or partition in which it was seen to live on."""
    rows: tuple[Link, ...] = ()
    """Inputs that are drawn inside it."""
    dequantizes: "tuple[Item, ...]" = ()
    """For a quantize that is drawn as a badge, the rest of the badge."""
    owner: "Item | None" = None
    """If it is drawn inside other items, the first of those."""
    position: int = 0
    """Among the items of its level."""

    def members(self) -> "Iterator[Item]":
        """Itself and all that is drawn inside it."""
        yield self
        constants = [link.source for link in self.rows]
        for inside in dict.fromkeys([*constants, *self.dequantizes]):
            yield from inside.members()

    def levels(self) -> list[Level]:
        """The subgraphs that open inside its box."""
        levels = list(self.inner)
        for link in self.rows:
            levels += link.source.inner
        return levels


def merge(level: Level) -> tuple[list[Item], list[Level]]:
    """The items in topological order, and the subgraphs that no node names, such as methods."""
    if isinstance(level.subject, Graph):
        items = list(_items_by_name(level.subject, level.after, set()).values())
    else:
        diff = level.subject
        new_items = _items_by_name(diff.after, level.after, set(diff.added_edges))
        items = _with_before(diff, level.before, new_items)
        if diff.removed and diff.lineage is not None and diff.before.ids:
            _note_taken_by(level, diff, items)
    return _sorted(items), _attach_subgraphs(level, items)


def _items_by_name(graph: Graph, prefix: str, added_edges: set[tuple[str, str]]) -> dict[str, Item]:
    items = {node.name: Item(node, prefix + node.name) for node in graph.nodes}
    for name, item in items.items():
        for source in dict.fromkeys(item.node.operands):
            if source in items:
                change: Change = "added" if (source, name) in added_edges else None
                item.inputs.append(Link(items[source], change))
    return items


def _with_before(diff: Diff, prefix: str, new: dict[str, Item]) -> list[Item]:
    """Marks the changes, and puts each removed node after the last kept node that preceded it."""
    for name in diff.added:
        new[name].change = "added"
    for name, fields in diff.changed.items():
        new[name].change = "changed"
        new[name].fields = fields
    old: dict[str, Item] = {}
    removed_after: dict[Item | None, list[Item]] = {}
    last_kept = None
    for node in diff.before.nodes:
        if node.name in diff.matches:
            last_kept = new[diff.matches[node.name]]
            last_kept.old = node
            old[node.name] = last_kept
        else:
            old[node.name] = Item(node, prefix + node.name, "removed", old=node)
            removed_after.setdefault(last_kept, []).append(old[node.name])
    for source, user in diff.removed_edges:
        if source in old and user in old:
            old[user].inputs.append(Link(old[source], "removed"))
            old[user].rewired = True
    for _, user in diff.added_edges:
        new[user].rewired = True
    items = removed_after.get(None, [])
    for item in new.values():
        items.append(item)
        items += removed_after.get(item, ())
    return items


def _note_taken_by(level: Level, diff: Diff, items: list[Item]) -> None:
    """A removed node whose id turns up in a new subgraph went into that subgraph."""
    subgraph_of_id = {}
    for subgraph in level.sublevels():
        if subgraph.change != "added":
            continue
        for id_, node in zip(subgraph.graph.ids, subgraph.graph.nodes, strict=False):
            if node.op != "placeholder" or node.constant:
                subgraph_of_id[id_] = subgraph
    if not subgraph_of_id:
        return
    ids = dict(zip(diff.before.by_name, diff.before.ids, strict=False))
    for item in items:
        if item.change == "removed":
            item.taken_by = subgraph_of_id.get(ids[item.node.name])


def _sorted(items: list[Item]) -> list[Item]:
    """Keeps the given order as far as the edges allow. It breaks a cycle at its first item."""
    for index, item in enumerate(items):
        item.position = index
    if all(link.source.position < item.position for item in items for link in item.inputs):
        return items
    waiting = [len(item.inputs) for item in items]
    users: list[list[int]] = [[] for _ in items]
    for item in items:
        for link in item.inputs:
            users[link.source.position].append(item.position)
    ready = [index for index, count in enumerate(waiting) if count == 0]
    placed: dict[Item, None] = {}
    unplaced = (item for item in items if item not in placed)
    while len(placed) < len(items):
        item = items[heapq.heappop(ready)] if ready else next(unplaced)
        if item in placed:
            continue
        item.late = tuple(link for link in item.inputs if link.source not in placed)
        item.inputs = [link for link in item.inputs if link.source in placed]
        placed[item] = None
        for user in users[item.position]:
            waiting[user] -= 1
            if waiting[user] == 0:
                heapq.heappush(ready, user)
    return list(placed)


def _attach_subgraphs(level: Level, items: list[Item]) -> list[Level]:
    """Gives each subgraph to the item that names it, and returns those that none names."""
    naming_before: dict[str, Item] = {}
    naming_after: dict[str, Item] = {}
    for item in items:
        if item.node.op in ("get_attr", "call_module"):
            if item.change != "removed":
                naming_after.setdefault(item.node.target, item)
            if item.old is not None:
                naming_before.setdefault(item.old.target, item)
    unnamed = []
    for sublevel in level.sublevels():
        naming = naming_before if sublevel.change == "removed" else naming_after
        if sublevel.name in naming:
            naming[sublevel.name].inner += (sublevel,)
        else:
            unnamed.append(sublevel)
    return unnamed
