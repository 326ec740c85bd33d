"""Finds the node that took a removed node's place."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from graphscope.analysis.lineage import Descent
from graphscope.model import Graph, Lineage, Node, refs


def replacements(
    before: Graph, after: Graph, matches: Mapping[str, str], observed: Mapping[str, list[str]]
) -> dict[str, str]:
    """Maps removed names to names in `after`: what its users read now, else what it went into."""
    found: dict[str, str] = {}
    olds, news = before.by_name, after.by_name
    instead = cache(lambda user: dict(same_operands(olds[user], news[matches[user]])[::-1]))
    for node in reversed(before.nodes):
        if node.name in matches:
            continue
        users = before.users[node.name]
        successors = [instead(user).get(node.name) for user in users if user in matches]
        read = [name for name in successors if name and name in after.by_name]
        made = observed.get(node.name, [])
        fused = [found[user] for user in users if user in found and node.op.startswith("call_")]
        options = [*filter(set(made).__contains__, read), *reversed(made), *read, *fused]
        if options:
            found[node.name] = options[0]
    return found


def heirs(before: Graph, after: Graph, lineage: Lineage | None) -> dict[str, list[str]]:
    """For names in `before`, the nodes of `after` that were seen to come from or replace them.

    The likeliest to have taken the place is last.
    """
    descent = Descent(before, after, lineage)
    found = defaultdict(list)

    def is_direct(id_: int) -> bool:
        """An op of a gradient, say, comes from an old node only by way of another new one."""
        first = next(iter(descent.lineage[id_]), None)
        return first in descent.old or first not in descent.new

    for id_ in sorted((id_ for id_ in descent.new if id_ in descent.lineage), key=is_direct):
        for parent in descent.parents(id_):
            found[parent].append(descent.new[id_])
    return dict(found)


def same_operands(old_user: Node, new_user: Node) -> list[tuple[str, str]]:
    """The pairs of nodes that one user read, and reads, in the same place."""
    arguments = new_user.arguments()
    pairs: list[tuple[str, str]] = []
    for parameter, value in old_user.arguments().items():
        olds, news = list(refs(value)), list(refs(arguments.get(parameter)))
        if len(olds) == len(news):
            pairs += zip(map(str, olds), map(str, news), strict=True)
    return pairs
