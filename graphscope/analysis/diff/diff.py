"""The difference between two graphs, level by level."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from graphscope.analysis.diff.fields import FieldChange, changed_fields
from graphscope.analysis.diff.matching import match
from graphscope.analysis.diff.order import reordered
from graphscope.analysis.diff.replacement import heirs, replacements
from graphscope.model import Counts, Graph, Lineage, Signature

NO_GRAPH = Graph(())


class Edge(NamedTuple):
    source: str
    user: str


class SubDiff(NamedTuple):
    """A pair of subgraphs by name; None on the side that lacks it."""

    before: str | None
    after: str | None
    diff: "Diff"


@dataclass(frozen=True, eq=False)
class Diff:
    """One level: names are those of `before` or `after` themselves, not paths."""

    before: Graph
    after: Graph
    matches: Mapping[str, str]
    """From a name in `before` to the same node's name in `after`, changed or not."""
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: Mapping[str, tuple[FieldChange, ...]] = field(default_factory=dict)
    """By name in `after`."""
    added_edges: tuple[Edge, ...] = ()
    """In the names of `after`."""
    removed_edges: tuple[Edge, ...] = ()
    """In the names of `before`."""
    subdiffs: tuple[SubDiff, ...] = ()
    """One for every subgraph of either side; a missing side is an empty graph."""
    lineage: Lineage | None = None

    def __bool__(self) -> bool:
        return bool(self.counts)

    @cached_property
    def counts(self) -> Counts:
        levels = [level for _, _, level in self.levels()]
        return Counts(
            added=sum(len(level.added) for level in levels),
            removed=sum(len(level.removed) for level in levels),
            changed=sum(len(level.changed) for level in levels),
            edges=sum(len(level.added_edges) + len(level.removed_edges) for level in levels),
        )

    @cached_property
    def sources(self) -> Mapping[str, str]:
        """`matches` the other way round."""
        return {after: before for before, after in self.matches.items()}

    @cached_property
    def rewired(self) -> Mapping[str, tuple[list[str], list[str]]]:
        """For the kept nodes that read others now, by name in `after`: the lost and the new."""
        found: dict[str, tuple[list[str], list[str]]] = {}
        for source, user in self.removed_edges:
            if user in self.matches:
                found.setdefault(self.matches[user], ([], []))[0].append(source)
        for source, user in self.added_edges:
            if user in self.sources:
                found.setdefault(user, ([], []))[1].append(source)
        return found

    @cached_property
    def replaced_by(self) -> Mapping[str, str]:
        """From a removed node to the node of `after` that took its place, where there is one."""
        return replacements(self.before, self.after, self.matches, self.heirs)

    @cached_property
    def stands_in_for(self) -> Mapping[str, list[str]]:
        """From a node of `after` to the removed ones that it replaced, or was made from."""
        made = ((old, new) for old in reversed(self.removed) for new in self.heirs.get(old, ()))
        found: dict[str, list[str]] = {}
        for old, new in dict.fromkeys((*self.replaced_by.items(), *made)):
            found.setdefault(new, []).append(old)
        return found

    @cached_property
    def by_prefix(self) -> "Mapping[tuple[str, str], Diff]":
        """Each level that has nodes on a side, by that side and the prefix of their paths."""
        levels = list(self.levels())[::-1]
        olds = {("before", prefix): level for prefix, _, level in levels if level.before.nodes}
        return olds | {("after", prefix): level for _, prefix, level in levels if level.after.nodes}

    @cached_property
    def heirs(self) -> Mapping[str, list[str]]:
        """From a node of `before` to those that were seen to come from it or to replace it."""
        return heirs(self.before, self.after, self.lineage)

    def levels(self, before: str = "", after: str = "") -> "Iterator[tuple[str, str, Diff]]":
        """Yields this level and all below it, each with its path prefix before and after."""
        yield before, after, self
        for sub in self.subdiffs:
            old = sub.after if sub.before is None else sub.before
            new = sub.before if sub.after is None else sub.after
            yield from sub.diff.levels(f"{before}{old}/", f"{after}{new}/")


def diff(
    before: Graph | None,
    after: Graph | None,
    lineage: Lineage | None = None,
    same_weights: bool = False,
) -> Diff:
    """Compares two graphs. Pass `lineage` only if both come from its recording.

    Other weights are a change only within a recording, or if `same_weights` were expected.
    """
    same_weights = same_weights or lineage is not None
    before, after = before or NO_GRAPH, after or NO_GRAPH
    if before is after:
        same = tuple(SubDiff(name, name, diff(sub, sub)) for name, sub in after.subgraphs.items())
        return Diff(before, after, {name: name for name in after.by_name}, subdiffs=same)
    matches = match(before, after, lineage)
    sources = {new: old for old, new in matches.items()}
    # Most nodes of most steps are the very same data, reading the very same nodes.
    unrenamed = {old for old, new in matches.items() if old == new}
    olds, news = before.by_name, after.by_name
    quiet = {
        name
        for name in unrenamed
        if olds[name] is news[name] and unrenamed.issuperset(news[name].operands)
    }
    # A node that reads the same nodes as before has no edge to account for.
    wired = quiet | {
        old
        for old, new in matches.items()
        if old not in quiet and tuple(map(matches.get, olds[old].operands)) == news[new].operands
    }
    return Diff(
        before,
        after,
        matches,
        added=tuple(name for name in news if name not in sources),
        removed=tuple(name for name in olds if name not in matches),
        changed=_changed(before, after, matches, sources, quiet, same_weights),
        added_edges=_edges_missing(after, before, sources, set(map(matches.__getitem__, wired))),
        removed_edges=_edges_missing(before, after, matches, wired),
        subdiffs=_subdiffs(before, after, matches, lineage, same_weights),
        lineage=lineage,
    )


def _changed(
    before: Graph,
    after: Graph,
    matches: Mapping[str, str],
    sources: Mapping[str, str],
    quiet: set[str],
    same_weights: bool,
) -> dict[str, tuple[FieldChange, ...]]:
    signed = bool(before.signature and after.signature)
    changed = {}
    for name, node in after.by_name.items():
        if name in sources and name not in quiet:
            old = before.by_name[sources[name]]
            fields = changed_fields(old, node, matches, same_weights=same_weights, signed=signed)
            if fields and before.subgraph_of(old) and after.subgraph_of(node):
                # The attribute that holds a subgraph is a name like any other.
                fields = tuple(each for each in fields if each.field != "target")
            if fields:
                changed[name] = fields
    others = list(reordered(before, after, matches))
    if before.signature and after.signature and after.nodes and after.nodes[-1].name in sources:
        outputs = _outputs(before.signature), _outputs(after.signature)
        if outputs[0] != outputs[1]:
            others.append((after.nodes[-1].name, FieldChange("signature", *outputs, "signature")))
    for name, each in others:
        changed[name] = (*changed.get(name, ()), each)
    return changed


def _outputs(signature: Signature) -> str:
    return ", ".join(
        f"{spec.kind} {spec.target}" if spec.kind == "buffer_mutation" else spec.kind
        for spec in signature.outputs
    )


def _edges_missing(
    graph: Graph, other: Graph, partner: Mapping[str, str], wired: set[str]
) -> tuple[Edge, ...]:
    """The edges of `graph` that `other` lacks."""
    missing = []
    for name, node in graph.by_name.items():
        if name not in wired and node.operands:
            kept = set(other.by_name[partner[name]].operands if name in partner else ())
            missing += [
                Edge(str(source), name)
                for source in node.inputs
                if source in graph.by_name and partner.get(source) not in kept
            ]
    return tuple(missing)


def _subdiffs(
    before: Graph,
    after: Graph,
    matches: Mapping[str, str],
    lineage: Lineage | None,
    same_weights: bool,
) -> tuple[SubDiff, ...]:
    if not (before.subgraphs or after.subgraphs):
        return ()
    sources: dict[str, str] = {}
    taken: set[str] = set()
    for node in before.nodes:
        if before.subgraph_of(node) and node.name in matches:
            new = after.by_name[matches[node.name]]
            if after.subgraph_of(new) and new.target not in sources and node.target not in taken:
                sources[new.target] = node.target
                taken.add(node.target)
    # Methods, and whatever else no node names, go by their own names.
    named = {node.target for node in after.nodes if after.subgraph_of(node)}
    for name in after.subgraphs:
        if name not in named and name in before.subgraphs and name not in taken:
            sources[name] = name
            taken.add(name)
    subdiffs = [
        SubDiff(name, None, diff(graph, None))
        for name, graph in before.subgraphs.items()
        if name not in taken
    ]
    for name, graph in after.subgraphs.items():
        old = sources.get(name)
        source = None if old is None else before.subgraphs[old]
        subdiffs.append(SubDiff(old, name, diff(source, graph, lineage, same_weights)))
    return tuple(subdiffs)
