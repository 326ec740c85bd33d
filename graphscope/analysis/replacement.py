"""Finds the node that took a removed node's place."""

from collections import defaultdict
from collections.abc import Mapping

from graphscope.analysis.ancestry import names_by_id, nearest_ancestors
from graphscope.model import Graph, Lineage, Node, refs


def replacements(
    before: Graph, after: Graph, matches: Mapping[str, str], lineage: Lineage | None
) -> dict[str, str]:
    """Maps removed names to names in `after`: what its users read now, else what it went into."""
    heirs = _heirs(before, after, lineage) if lineage else {}
    found: dict[str, str] = {}
    for node in reversed(before.nodes):
        if node.name in matches:
            continue
        users = before.users[node.name]
        successors = [
            _read_instead(node.name, before.by_name[user], after.by_name[matches[user]])
            for user in users
            if user in matches
        ]
        read = [name for name in successors if name in after.by_name]
        made = heirs.get(node.name, [])
        fused = [found[user] for user in users if user in found and node.op.startswith("call_")]
        options = [*(name for name in read if name in made), *reversed(made), *read, *fused]
        if options:
            found[node.name] = options[0]
    return found


def _heirs(before: Graph, after: Graph, lineage: Lineage) -> dict[str, list[str]]:
    old = names_by_id(before)
    heirs = defaultdict(list)
    for id_, name in names_by_id(after).items():
        if id_ in lineage:
            for ancestor in nearest_ancestors(id_, lineage, old):
                heirs[old[ancestor]].append(name)
    return heirs


def _read_instead(name: str, old_user: Node, new_user: Node) -> str:
    """What stands in the place of `name` among a user's arguments; empty if nothing does."""
    arguments = new_user.arguments()
    for parameter, value in old_user.arguments().items():
        olds, news = list(refs(value)), list(refs(arguments.get(parameter)))
        if name in olds and len(olds) == len(news):
            return str(news[olds.index(name)])  # type: ignore[arg-type]
    return ""
