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

    def holds(self, path: str) -> bool:
        if isinstance(self.subject, Graph):
            sides = [(self.after, self.subject)]
        else:
            sides = [(self.after, self.subject.after)]
            if self.subject.counts.removed:
                sides.append((self.before, self.subject.before))
        return any(
            path.startswith(prefix) and graph.locate(path[len(prefix) :]) for prefix, graph in sides
        )

    def sublevels(self) -> "Iterator[Level]":
        if isinstance(self.subject, Graph):
            for name, graph in self.subject.subgraphs.items():
                yield Level(graph, f"{self.before}{name}/", f"{self.after}{name}/", name)
            return
        for old, new, diff in self.subject.subdiffs:
            change: Change = "added" if old is None else "removed" if new is None else None
            name = new or old or ""
            yield Level(diff, f"{self.before}{old or name}/", f"{self.after}{name}/", name, change)


class Link(NamedTuple):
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
    """For what is drawn inside others, the first of them."""
    position: int = 0
    """Among the items of its level."""

    def members(self) -> "Iterator[Item]":
        """Itself and all that is drawn inside it."""
        yield self
        for source in dict.fromkeys((*(link.source for link in self.rows), *self.dequantizes)):
            yield from source.members()

    def levels(self) -> list[Level]:
        """The subgraphs that open inside its box."""
        return [*self.inner, *(level for link in self.rows for level in link.source.inner)]


def merge(level: Level) -> tuple[list[Item], list[Level]]:
    """The items in topological order, and the subgraphs that no node names, such as methods."""
    diff = level.subject if isinstance(level.subject, Diff) else None
    graph = level.subject if isinstance(level.subject, Graph) else level.subject.after
    new = {node.name: Item(node, level.after + node.name) for node in graph.nodes}
    added_edges = set(diff.added_edges) if diff else set()
    for name, item in new.items():
        item.inputs = [
            Link(new[source], "added" if (source, name) in added_edges else None)
            for source in dict.fromkeys(item.node.operands)
            if source in new
        ]
    items = _with_before(diff, level.before, new) if diff else list(new.values())
    if diff and diff.removed and diff.lineage is not None and diff.before.ids:
        _note_takers(level, diff, items)
    return _sorted(items), _attach_subgraphs(level, items)


def _with_before(diff: Diff, prefix: str, new: dict[str, Item]) -> list[Item]:
    for name in diff.added:
        new[name].change = "added"
    for name, fields in (diff.changed or {}).items():
        new[name].change, new[name].fields = "changed", fields
    old: dict[str, Item] = {}
    following: dict[Item | None, list[Item]] = {}
    kept = None
    for node in diff.before.nodes:
        if node.name in diff.matches:
            kept = old[node.name] = new[diff.matches[node.name]]
            kept.old = node
        else:
            old[node.name] = Item(node, prefix + node.name, "removed", node)
            following.setdefault(kept, []).append(old[node.name])
    for source, user in diff.removed_edges:
        if source in old and user in old:
            old[user].inputs.append(Link(old[source], "removed"))
            old[user].rewired = True
    for _, user in diff.added_edges:
        new[user].rewired = True
    items = following.get(None, [])
    for item in new.values():
        items.append(item)
        items += following.get(item, ())
    return items


def _note_takers(level: Level, diff: Diff, items: list[Item]) -> None:
    takers = {
        id_: delegate
        for delegate in level.sublevels()
        if delegate.change == "added"
        for id_, node in zip(delegate.graph.ids, delegate.graph.nodes, strict=False)
        if node.op != "placeholder" or node.constant
    }
    ids = dict(zip(diff.before.by_name, diff.before.ids, strict=False)) if takers else {}
    for item in items if takers else ():
        if item.change == "removed":
            item.taken_by = takers.get(ids[item.node.name])


def _sorted(items: list[Item]) -> list[Item]:
    """Keeps the given order as far as the edges allow."""
    for index, item in enumerate(items):
        item.position = index
    if all(link[0].position < item.position for item in items for link in item.inputs):
        return items
    waiting = [len(item.inputs) for item in items]
    users: list[list[int]] = [[] for _ in items]
    for index, item in enumerate(items):
        for link in item.inputs:
            users[link.source.position].append(index)
    ready = [index for index, count in enumerate(waiting) if not count]
    placed: dict[Item, None] = {}
    stuck = (item for item in items if item not in placed)
    while len(placed) < len(items):
        item = items[heapq.heappop(ready)] if ready else next(stuck)
        if item in placed:
            continue
        item.late = tuple(link for link in item.inputs if link.source not in placed)
        item.inputs = [link for link in item.inputs if link.source in placed]
        placed[item] = None
        for user in users[item.position]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, user)
    return list(placed)


def _attach_subgraphs(level: Level, items: list[Item]) -> list[Level]:
    naming: dict[tuple[str, bool], Item] = {}
    for item in items:
        if item.node.op in ("get_attr", "call_module"):
            if item.change != "removed":
                naming.setdefault((item.node.target, False), item)
            if item.old is not None:
                naming.setdefault((item.old.target, True), item)
    unnamed = []
    for sublevel in level.sublevels():
        if host := naming.get((sublevel.name, sublevel.change == "removed")):
            host.inner += (sublevel,)
        else:
            unnamed.append(sublevel)
    return unnamed
