"""Finds the node on the other side of a diff whose value a node's value is to be compared with."""

from typing import NamedTuple

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.diff.replacement import same_operands


class Pair(NamedTuple):
    """A path on each side of a diff; None for a side that has no such node."""

    before: str | None
    after: str | None


class Counterparts(NamedTuple):
    own: Pair
    """The node on both sides. A new node that replaced a removed one counts as that one."""
    for_readers: Pair | None
    """Another pair that the node is in: a node that read the first reads the second now."""


def counterparts(diff: Diff, side: str, path: str) -> Counterparts | None:
    """None if that side of the diff has no such node."""
    for old_prefix, new_prefix, level in diff.levels():
        prefix, graph = (
            (old_prefix, level.before) if side == "before" else (new_prefix, level.after)
        )
        name = path.removeprefix(prefix)
        if path.startswith(prefix) and name in graph.by_name:
            own = _own_pair(level, side, name)
            for_readers = _pair_for_readers(level, own)
            return Counterparts(
                _as_paths(own, old_prefix, new_prefix),
                None if for_readers is None else _as_paths(for_readers, old_prefix, new_prefix),
            )
    return None


def _own_pair(level: Diff, side: str, name: str) -> Pair:
    sources = {**_replaced(level), **level.sources}
    if side == "after":
        return Pair(sources.get(name), name)
    return Pair(name, next((new for new, old in sources.items() if old == name), None))


def _replaced(level: Diff) -> dict[str, str]:
    """From an added node to the removed one whose value it gives: of a fused chain, the last."""
    replaced_by = level.replaced_by
    removed = (old for old in level.removed if old in replaced_by)
    return {replaced_by[old]: old for old in removed if replaced_by[old] not in level.sources}


def _pair_for_readers(level: Diff, own: Pair) -> Pair | None:
    """A convolution that absorbed its batch norm is read in place of that norm."""
    for old_reader, new_reader in level.matches.items():
        old_node, new_node = level.before.by_name[old_reader], level.after.by_name[new_reader]
        if own.before in old_node.operands or own.after in new_node.operands:
            for old, new in same_operands(old_node, new_node):
                if (old == own.before) != (new == own.after):
                    return Pair(old, new)
    return None


def _as_paths(names: Pair, old_prefix: str, new_prefix: str) -> Pair:
    return Pair(
        None if names.before is None else old_prefix + names.before,
        None if names.after is None else new_prefix + names.after,
    )
