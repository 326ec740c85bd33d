"""Decides which node of one graph is which node of another: by lineage, then by structure.

Names are next to no evidence: passes rename most nodes and give old names to other nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable

from graphscope.analysis.diff.likeness import compatible, label
from graphscope.analysis.diff.structure import Growth, Side
from graphscope.analysis.lineage import Descent
from graphscope.model import Graph, Lineage, Node


def match(before: Graph, after: Graph, lineage: Lineage | None = None) -> dict[str, str]:
    """Maps names in `before` to names in `after`, one to one, for one level."""
    old, new = Side(before, {}), Side(after, {})
    accounted = set() if lineage is None else _by_lineage(old, new, lineage)
    if len(old.partner) == len(old.nodes) or len(new.partner) == len(new.nodes):
        return old.partner
    if not old.partner and _same_but_for_names(old, new):
        return dict(zip(old.nodes, new.nodes, strict=True))
    _by_key(old, new, lambda node: node.op if node.op == "output" else None)
    _by_key(old, new, _constant_name, only_unique=True)
    _inputs_by_position(old, new)
    Growth(old, new, accounted).run()
    matched = len(old.partner)
    _unread_inputs(old, new, accounted)
    _by_key(old, new, _leftover, skip=accounted)
    if len(old.partner) > matched:
        Growth(old, new, accounted).run()
    return old.partner


def _join(old: Side, new: Side, before: str, after: str) -> None:
    old.partner[before], new.partner[after] = after, before


def _by_lineage(old: Side, new: Side, lineage: Lineage) -> set[str]:
    """Joins what was observed, and returns the new nodes that came from some other node."""
    descent = Descent(old.graph, new.graph, lineage)
    old_names, new_names = descent.old, descent.new
    for id_, name in new_names.items():
        if id_ in old_names:
            _join(old, new, old_names[id_], name)
    gone = old_names.keys() - new_names.keys()
    for _, inner in new.graph.graphs() if gone else ():
        old.elsewhere.update(old_names[id_] for id_ in gone.intersection(inner.ids))
    accounted, offers = set(), []
    for position, (id_, name) in enumerate(new_names.items()):
        if name in new.partner:
            continue
        node = new.nodes[name]
        for rank, parent in enumerate(descent.parents(id_)):
            accounted.add(name)
            origin = old.nodes[parent]
            if old.unmatched([parent]) and compatible(origin, node):
                unlike = (old.label(parent) != new.label(name)) + (origin.type != node.type)
                # Of several like nodes made from one, the last is the one that gives its value.
                offers.append((unlike, rank, -position, origin.name, name))
    for *_, before, after in sorted(offers):
        if before not in old.partner and after not in new.partner:
            _join(old, new, before, after)
    return accounted


def _same_but_for_names(old: Side, new: Side) -> bool:
    if len(old.nodes) != len(new.nodes):
        return False
    renamed = dict(zip(old.nodes, new.nodes, strict=True))
    return all(
        tuple(renamed.get(name, name) for name in first.operands) == second.operands
        and compatible(first, second)
        and old.label(first.name) == new.label(second.name)
        for first, second in zip(old.nodes.values(), new.nodes.values(), strict=True)
    )


def _constant_name(node: Node) -> Hashable:
    return node.constant and node.constant.name


def _unread_inputs(old: Side, new: Side, accounted: set[str]) -> None:
    """An input that nothing reads is known only by its place among its like."""
    firsts, seconds = (
        [node for node in _inputs(side) if not node.constant and not side.users(node.name)]
        for side in (old, new)
    )
    if [node.type for node in firsts] == [node.type for node in seconds]:
        for first, second in zip(firsts, seconds, strict=True):
            if second.name not in accounted:
                _join(old, new, first.name, second.name)


def _leftover(node: Node) -> Hashable:
    """What no neighbour led to: inputs and attributes by name, and the starts of dead islands."""
    if node.op == "get_attr":
        return _constant_name(node) or (node.op, node.target)
    if node.op == "placeholder":
        return _constant_name(node) or (node.op, node.name)
    return None if node.operands else label(node)


def _inputs(side: Side) -> list[Node]:
    nodes = (side.nodes[name] for name in side.unmatched(side.nodes))
    return [node for node in nodes if node.op == "placeholder"]


def _by_key(
    old: Side,
    new: Side,
    key: Callable[[Node], Hashable],
    only_unique: bool = False,
    skip: set[str] | None = None,
) -> None:
    """Joins unmatched nodes of equal key, in order."""
    groups: dict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for which, side in enumerate((old, new)):
        for name in side.unmatched(side.nodes):
            found = key(side.nodes[name])
            if found is not None and not (which and skip and name in skip):
                groups[found][which].append(side.nodes[name])
    for firsts, seconds in groups.values():
        if only_unique and (len(firsts), len(seconds)) != (1, 1):
            continue
        for first, second in zip(firsts, seconds, strict=False):
            if compatible(first, second):
                _join(old, new, first.name, second.name)


def _inputs_by_position(old: Side, new: Side) -> None:
    """A caller passes inputs by position, so that is what makes one the same input."""
    firsts, seconds = _inputs(old), _inputs(new)
    if any(node.constant for node in (*firsts, *seconds)) and (
        old.graph.signature and new.graph.signature
    ):
        firsts, seconds = ([n for n in nodes if not n.constant] for nodes in (firsts, seconds))
    if len(firsts) != len(seconds):
        return
    pairs = list(zip(firsts, seconds, strict=True))
    same_types = all(a.type is None or b.type is None or a.type == b.type for a, b in pairs)
    if same_types or all(a.name == b.name for a, b in pairs):
        for first, second in pairs:
            if compatible(first, second):
                _join(old, new, first.name, second.name)
