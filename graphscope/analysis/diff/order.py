"""Finds the changes of order that carry meaning: of inputs, and around in-place writes."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain, pairwise

from graphscope.analysis.diff.fields import FieldChange
from graphscope.model import Graph, refs


def reordered(
    before: Graph, after: Graph, matches: Mapping[str, str]
) -> Iterator[tuple[str, FieldChange]]:
    """Yields names in `after`. Any other order that respects the edges computes the same."""
    yield from _inputs(before, after, matches)
    yield from _writes(before, after, matches)


def _inputs(
    before: Graph, after: Graph, matches: Mapping[str, str]
) -> Iterator[tuple[str, FieldChange]]:
    # A lifted constant is found through the signature, wherever it stands.
    old = [
        matches[node.name]
        for node in before.nodes
        if node.op == "placeholder" and not node.constant and node.name in matches
    ]
    kept = set(old)
    new = [node.name for node in after.nodes if node.name in kept]
    if old != new:
        positions = {name: position for position, name in enumerate(old)}
        for position, name in enumerate(new):
            if positions[name] != position:
                yield name, FieldChange("position", str(positions[name]), str(position), "order")


def _writes(
    before: Graph, after: Graph, matches: Mapping[str, str]
) -> Iterator[tuple[str, FieldChange]]:
    writers = [
        node
        for node in before.nodes
        if node.operator and node.operator.writes and node.name in matches
    ]
    if not writers:
        return
    old = {node.name: position for position, node in enumerate(before.nodes)}
    new = {node.name: position for position, node in enumerate(after.nodes)}

    @cache
    def reordered_users(tensor: str) -> list[str]:
        users = [user for user in before.users.get(tensor, ()) if user in matches]
        return [] if all(new[matches[a]] < new[matches[b]] for a, b in pairwise(users)) else users

    for writer in writers:
        arguments, name = writer.arguments(), matches[writer.name]
        written = refs(tuple(map(arguments.get, writer.operator.writes if writer.operator else ())))
        for reader in chain.from_iterable(map(reordered_users, written)):
            was, now = old[writer.name] < old[reader], new[name] < new[matches[reader]]
            if was != now:
                words = {True: f"before {matches[reader]}", False: f"after {matches[reader]}"}
                yield name, FieldChange("runs", words[was], words[now], "order")
                break
