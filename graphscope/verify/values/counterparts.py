"""For each node after a step, the nodes before it whose value it may be meant to have."""

from collections import defaultdict

from graphscope.analysis.diff.diff import Diff
from graphscope.model import Node, refs


def counterparts(difference: Diff) -> dict[str, list[str]]:
    """By path, the likeliest first.

    A match is not enough: a convolution that absorbed its batch norm is still the same node, and
    has the batch norm's value.
    """
    found: dict[str, list[str]] = defaultdict(list)
    for old_prefix, new_prefix, level in difference.levels():
        pairs = list(level.matches.items())
        # Of a chain that was fused into one node, the last link has that node's value.
        pairs += [(n.name, level.replaced_by[n.name]) for n in _replaced(level)]
        for old, new in level.matches.items():
            pairs += _same_operands(level.before.by_name[old], level.after.by_name[new])
        for old, new in dict.fromkeys(pairs):
            found[new_prefix + new].append(old_prefix + old)
    return dict(found)


def _replaced(level: Diff) -> list[Node]:
    return [node for node in reversed(level.before.nodes) if node.name in level.replaced_by]


def _same_operands(old: Node, new: Node) -> list[tuple[str, str]]:
    """The pairs of nodes that one user read, and reads, in the same place."""
    arguments = new.arguments()
    pairs: list[tuple[str, str]] = []
    for parameter, value in old.arguments().items():
        olds, news = list(refs(value)), list(refs(arguments.get(parameter)))
        if len(olds) == len(news):
            pairs += [(str(a), str(b)) for a, b in zip(olds, news, strict=True)]
    return pairs
