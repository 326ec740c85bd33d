"""Decides which node of one graph is which node of another: by lineage, then by structure.

Names are next to no evidence: passes rename most nodes and give old names to other nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable
from typing import NamedTuple

from graphscope.analysis.diff.likeness import compatible, label
from graphscope.analysis.diff.structure import Growth, MatchedGraph, join
from graphscope.analysis.lineage import Descent
from graphscope.model import Graph, Lineage, Node


def match(before: Graph, after: Graph, lineage: Lineage | None = None) -> dict[str, str]:
    """Maps names in `before` to names in `after`, one to one, for one level."""
    old, new = MatchedGraph(before), MatchedGraph(after)
    derived = set() if lineage is None else _by_lineage(old, new, lineage)
    if len(old.partner) == len(old.nodes) or len(new.partner) == len(new.nodes):
        return old.partner
    if not old.partner and _same_but_for_names(old, new):
        return dict(zip(old.nodes, new.nodes, strict=True))

    _by_key(old, new, _output_key)
    _by_key(old, new, _constant_name, only_unique=True)
    _inputs_by_position(old, new)
    Growth(old, new, derived).run()

    # What no neighbour led to may start another growth.
    matched = len(old.partner)
    _unread_inputs_by_position(old, new, derived)
    _by_key(old, new, _leftover_key, skip=derived)
    if len(old.partner) > matched:
        Growth(old, new, derived).run()
    return old.partner


class _Offer(NamedTuple):
    """A new node that may be one of its parents, carried on. The least is the best."""

    differences: int
    parent_rank: int
    earliness: int
    """Of several like nodes made from one, the last is the one that gives its value."""
    before: str
    after: str


def _by_lineage(old: MatchedGraph, new: MatchedGraph, lineage: Lineage) -> set[str]:
    """Joins what was observed, and returns the new nodes that came from some other node."""
    descent = Descent(old.graph, new.graph, lineage)
    old_names, new_names = descent.old, descent.new
    for id_, name in new_names.items():
        if id_ in old_names:
            join(old, new, old_names[id_], name)
    if gone := old_names.keys() - new_names.keys():
        for _, inner in new.graph.graphs():
            old.moved_inside.update(old_names[id_] for id_ in gone.intersection(inner.ids))

    derived = set()
    offers = []
    for position, (id_, name) in enumerate(new_names.items()):
        if name in new.partner:
            continue
        node = new.nodes[name]
        for rank, parent in enumerate(descent.parents(id_)):
            derived.add(name)
            origin = old.nodes[parent]
            if old.unmatched([parent]) and compatible(origin, node):
                other_label = old.label(parent) != new.label(name)
                other_type = origin.type != node.type
                offers.append(_Offer(sum((other_label, other_type)), rank, -position, parent, name))
    for offer in sorted(offers):
        if offer.before not in old.partner and offer.after not in new.partner:
            join(old, new, offer.before, offer.after)
    return derived


def _same_but_for_names(old: MatchedGraph, new: MatchedGraph) -> bool:
    if len(old.nodes) != len(new.nodes):
        return False
    renamed = dict(zip(old.nodes, new.nodes, strict=True))
    for first, second in zip(old.nodes.values(), new.nodes.values(), strict=True):
        if tuple(renamed.get(name, name) for name in first.operands) != second.operands:
            return False
        if not compatible(first, second) or old.label(first.name) != new.label(second.name):
            return False
    return True


def _output_key(node: Node) -> Hashable:
    return node.op if node.op == "output" else None


def _constant_name(node: Node) -> Hashable:
    return node.constant.name if node.constant else None


def _leftover_key(node: Node) -> Hashable:
    """Inputs and attributes go by name, and a node that reads nothing by what it says."""
    if node.op == "get_attr":
        return _constant_name(node) or (node.op, node.target)
    if node.op == "placeholder":
        return _constant_name(node) or (node.op, node.name)
    return None if node.operands else label(node)


def _by_key(
    old: MatchedGraph,
    new: MatchedGraph,
    key_of: Callable[[Node], Hashable],
    only_unique: bool = False,
    skip: Container[str] = (),
) -> None:
    """Joins unmatched nodes of equal key, in order. `skip` has names of the new graph."""
    new_groups = _grouped(new, key_of, skip)
    for key, firsts in _grouped(old, key_of, ()).items():
        seconds = new_groups.get(key, [])
        if only_unique and not len(firsts) == len(seconds) == 1:
            continue
        for first, second in zip(firsts, seconds, strict=False):
            if compatible(first, second):
                join(old, new, first.name, second.name)


def _grouped(
    side: MatchedGraph, key_of: Callable[[Node], Hashable], skip: Container[str]
) -> dict[Hashable, list[Node]]:
    """The unmatched nodes that have a key."""
    groups = defaultdict(list)
    for name in side.unmatched(side.nodes):
        key = key_of(side.nodes[name])
        if key is not None and name not in skip:
            groups[key].append(side.nodes[name])
    return groups


def _unmatched_inputs(side: MatchedGraph) -> list[Node]:
    nodes = (side.nodes[name] for name in side.unmatched(side.nodes))
    return [node for node in nodes if node.op == "placeholder"]


def _inputs_by_position(old: MatchedGraph, new: MatchedGraph) -> None:
    """A caller passes inputs by position, so that is what makes one the same input."""
    firsts, seconds = _unmatched_inputs(old), _unmatched_inputs(new)
    if old.graph.signature and new.graph.signature:
        firsts = [node for node in firsts if not node.constant]
        seconds = [node for node in seconds if not node.constant]
    if len(firsts) != len(seconds):
        return
    pairs = list(zip(firsts, seconds, strict=True))
    same_types = all(_types_may_be_equal(first, second) for first, second in pairs)
    same_names = all(first.name == second.name for first, second in pairs)
    if same_types or same_names:
        for first, second in pairs:
            if compatible(first, second):
                join(old, new, first.name, second.name)


def _types_may_be_equal(first: Node, second: Node) -> bool:
    return first.type is None or second.type is None or first.type == second.type


def _unread_inputs_by_position(old: MatchedGraph, new: MatchedGraph, derived: set[str]) -> None:
    """An input that nothing reads is known only by its place among its like."""
    firsts, seconds = _unread_inputs(old), _unread_inputs(new)
    if [node.type for node in firsts] == [node.type for node in seconds]:
        for first, second in zip(firsts, seconds, strict=True):
            if second.name not in derived:
                join(old, new, first.name, second.name)


def _unread_inputs(side: MatchedGraph) -> list[Node]:
    inputs = _unmatched_inputs(side)
    return [node for node in inputs if not node.constant and not side.users(node.name)]
