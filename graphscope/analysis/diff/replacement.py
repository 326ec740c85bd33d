"""Finds the node that took a removed node's place."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from graphscope.analysis.lineage import Descent
from graphscope.model import Graph, Lineage, Node, refs


def replacements(
    before: Graph, after: Graph, matches: Mapping[str, str], heirs: Mapping[str, list[str]]
) -> dict[str, str]:
    """Maps removed names to names in `after`: what its users read now, else what it went into."""

    @cache
    def operands_now(user: str) -> dict[str, str]:
        """For each node that a kept user read, what it reads now in the first such place."""
        pairs = same_operands(before.by_name[user], after.by_name[matches[user]])
        return dict(reversed(pairs))

    replaced_by: dict[str, str] = {}
    for node in reversed(before.nodes):
        if node.name in matches:
            continue
        users = before.users[node.name]
        successors = [operands_now(user).get(node.name) for user in users if user in matches]
        read_instead = [name for name in successors if name and name in after.by_name]
        own_heirs = heirs.get(node.name, [])
        heir_set = set(own_heirs)
        # The likeliest comes first.
        options = [name for name in read_instead if name in heir_set]
        options += reversed(own_heirs)
        options += read_instead
        if node.op.startswith("call_"):
            # It may have been fused into what took the place of a user.
            options += [replaced_by[user] for user in users if user in replaced_by]
        if options:
            replaced_by[node.name] = options[0]
    return replaced_by


def heirs(before: Graph, after: Graph, lineage: Lineage | None) -> dict[str, list[str]]:
    """For names in `before`, the nodes of `after` that were seen to come from or replace them.

    The likeliest to have taken the place is last.
    """
    descent = Descent(before, after, lineage)

    def is_direct(id_: int) -> bool:
        """An op of a gradient, say, comes from an old node only by way of another new one."""
        first_parent = next(iter(descent.lineage[id_]), None)
        return first_parent in descent.old or first_parent not in descent.new

    heirs_by_name = defaultdict(list)
    with_parents = [id_ for id_ in descent.new if id_ in descent.lineage]
    for id_ in sorted(with_parents, key=is_direct):
        for parent in descent.parents(id_):
            heirs_by_name[parent].append(descent.new[id_])
    return dict(heirs_by_name)


def same_operands(old_user: Node, new_user: Node) -> list[tuple[str, str]]:
    """The pairs of nodes that one user read, and reads, in the same place."""
    new_arguments = new_user.arguments()
    pairs: list[tuple[str, str]] = []
    for parameter, value in old_user.arguments().items():
        olds = [str(ref) for ref in refs(value)]
        news = [str(ref) for ref in refs(new_arguments.get(parameter))]
        if len(olds) == len(news):
            pairs += zip(olds, news, strict=True)
    return pairs
