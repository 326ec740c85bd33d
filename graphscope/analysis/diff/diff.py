"""The difference between two graphs, level by level."""

from collections import defaultdict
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


class Rewiring(NamedTuple):
    """How the inputs of a kept node changed."""

    lost: list[str]
    """Names in `before`."""
    gained: list[str]
    """Names in `after`."""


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
    def rewired(self) -> Mapping[str, Rewiring]:
        """The kept nodes that read other nodes now, by name in `after`."""
        rewired: dict[str, Rewiring] = defaultdict(lambda: Rewiring([], []))
        for source, user in self.removed_edges:
            if user in self.matches:
                rewired[self.matches[user]].lost.append(source)
        for source, user in self.added_edges:
            if user in self.sources:
                rewired[user].gained.append(source)
        return dict(rewired)

    @cached_property
    def replaced_by(self) -> Mapping[str, str]:
        """From a removed node to the node of `after` that took its place, where there is one."""
        return replacements(self.before, self.after, self.matches, self.heirs)

    @cached_property
    def stands_in_for(self) -> Mapping[str, list[str]]:
        """From a node of `after` to the removed ones that it replaced, or was made from."""
        pairs = list(self.replaced_by.items())
        for old in reversed(self.removed):
            pairs += [(old, new) for new in self.heirs.get(old, ())]
        removed: dict[str, list[str]] = {}
        for old, new in dict.fromkeys(pairs):
            removed.setdefault(new, []).append(old)
        return removed

    @cached_property
    def by_prefix(self) -> "Mapping[tuple[str, str], Diff]":
        """Each level that has nodes on a side, by that side and the prefix of their paths."""
        levels: dict[tuple[str, str], Diff] = {}
        for old_prefix, new_prefix, level in self.levels():
            if level.before.nodes:
                levels.setdefault(("before", old_prefix), level)
            if level.after.nodes:
                levels.setdefault(("after", new_prefix), level)
        return levels

    @cached_property
    def heirs(self) -> Mapping[str, list[str]]:
        """From a node of `before` to those that were seen to come from it or to replace it."""
        return heirs(self.before, self.after, self.lineage)

    def levels(self, before: str = "", after: str = "") -> "Iterator[tuple[str, str, Diff]]":
        """Yields this level and all below it, each with its path prefix before and after."""
        yield before, after, self
        for subdiff in self.subdiffs:
            old_name = subdiff.after if subdiff.before is None else subdiff.before
            new_name = subdiff.before if subdiff.after is None else subdiff.after
            yield from subdiff.diff.levels(f"{before}{old_name}/", f"{after}{new_name}/")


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
    before = before or NO_GRAPH
    after = after or NO_GRAPH
    if before is after:
        return _no_difference(after)
    matches = match(before, after, lineage)
    sources = {new: old for old, new in matches.items()}
    untouched = _untouched(before, after, matches)
    old_same_inputs = untouched | _with_same_inputs(before, after, matches, skip=untouched)
    new_same_inputs = {matches[name] for name in old_same_inputs}
    return Diff(
        before,
        after,
        matches,
        added=tuple(name for name in after.by_name if name not in sources),
        removed=tuple(name for name in before.by_name if name not in matches),
        changed=_changed(before, after, matches, sources, untouched, same_weights),
        added_edges=_edges_missing(after, before, sources, skip=new_same_inputs),
        removed_edges=_edges_missing(before, after, matches, skip=old_same_inputs),
        subdiffs=_subdiffs(before, after, matches, lineage, same_weights),
        lineage=lineage,
    )


def _no_difference(graph: Graph) -> Diff:
    subdiffs = tuple(
        SubDiff(name, name, _no_difference(subgraph)) for name, subgraph in graph.subgraphs.items()
    )
    return Diff(graph, graph, {name: name for name in graph.by_name}, subdiffs=subdiffs)


def _untouched(before: Graph, after: Graph, matches: Mapping[str, str]) -> set[str]:
    """The nodes that are the very same data and read the very same nodes, as most are."""
    old_nodes, new_nodes = before.by_name, after.by_name
    same_name = {old for old, new in matches.items() if old == new}
    return {
        name
        for name in same_name
        if old_nodes[name] is new_nodes[name] and same_name.issuperset(new_nodes[name].operands)
    }


def _with_same_inputs(
    before: Graph, after: Graph, matches: Mapping[str, str], skip: set[str]
) -> set[str]:
    """The nodes of `before` that still read the same nodes, and so have no edge to account for."""
    names = set()
    for old, new in matches.items():
        if old not in skip:
            operands = tuple(map(matches.get, before.by_name[old].operands))
            if operands == after.by_name[new].operands:
                names.add(old)
    return names


def _changed(
    before: Graph,
    after: Graph,
    matches: Mapping[str, str],
    sources: Mapping[str, str],
    untouched: set[str],
    same_weights: bool,
) -> dict[str, tuple[FieldChange, ...]]:
    signed = bool(before.signature and after.signature)
    changed: dict[str, tuple[FieldChange, ...]] = {}
    for name, node in after.by_name.items():
        if name not in sources or name in untouched:
            continue
        old = before.by_name[sources[name]]
        changes = changed_fields(old, node, matches, same_weights=same_weights, signed=signed)
        if changes and before.subgraph_of(old) and after.subgraph_of(node):
            # The attribute that holds a subgraph is a name like any other.
            changes = tuple(change for change in changes if change.field != "target")
        if changes:
            changed[name] = changes
    for name, change in (*reordered(before, after, matches), *_resigned(before, after, sources)):
        changed[name] = (*changed.get(name, ()), change)
    return changed


def _resigned(
    before: Graph, after: Graph, sources: Mapping[str, str]
) -> Iterator[tuple[str, FieldChange]]:
    """Puts a change of the signature's outputs on the output node."""
    if not (before.signature and after.signature and after.nodes):
        return
    output = after.nodes[-1].name
    old_outputs, new_outputs = _outputs(before.signature), _outputs(after.signature)
    if output in sources and old_outputs != new_outputs:
        yield output, FieldChange("signature", old_outputs, new_outputs, "signature")


def _outputs(signature: Signature) -> str:
    return ", ".join(
        f"{spec.kind} {spec.target}" if spec.kind == "buffer_mutation" else spec.kind
        for spec in signature.outputs
    )


def _edges_missing(
    graph: Graph, other: Graph, partners: Mapping[str, str], skip: set[str]
) -> tuple[Edge, ...]:
    """The edges of `graph` that `other` lacks."""
    missing = []
    for name, node in graph.by_name.items():
        if name in skip or not node.operands:
            continue
        other_inputs = set(other.by_name[partners[name]].operands) if name in partners else set()
        for source in node.inputs:
            if source in graph.by_name and partners.get(source) not in other_inputs:
                missing.append(Edge(str(source), name))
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
    old_names = _paired_subgraphs(before, after, matches)
    kept = set(old_names.values())
    subdiffs = [
        SubDiff(name, None, diff(graph, None))
        for name, graph in before.subgraphs.items()
        if name not in kept
    ]
    for name, graph in after.subgraphs.items():
        old_name = old_names.get(name)
        old_graph = None if old_name is None else before.subgraphs[old_name]
        subdiffs.append(SubDiff(old_name, name, diff(old_graph, graph, lineage, same_weights)))
    return tuple(subdiffs)


def _paired_subgraphs(before: Graph, after: Graph, matches: Mapping[str, str]) -> dict[str, str]:
    """From a subgraph's name in `after` to its name in `before`, one to one."""
    old_names: dict[str, str] = {}
    taken: set[str] = set()
    for old in before.nodes:
        if before.subgraph_of(old) and old.name in matches:
            new = after.by_name[matches[old.name]]
            if after.subgraph_of(new) and new.target not in old_names and old.target not in taken:
                old_names[new.target] = old.target
                taken.add(old.target)
    # Methods, and whatever else no node names, go by their own names.
    named_by_a_node = {node.target for node in after.nodes if after.subgraph_of(node)}
    for name in after.subgraphs:
        if name not in named_by_a_node and name in before.subgraphs and name not in taken:
            old_names[name] = name
    return old_names
