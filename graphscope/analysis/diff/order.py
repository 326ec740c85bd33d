"""Finds the changes of order that carry meaning: of inputs, and around in-place writes."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise

from graphscope.analysis.diff.fields import FieldChange
from graphscope.model import Graph, Node, refs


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
    inputs = [node for node in before.nodes if node.op == "placeholder" and not node.constant]
    old_order = [matches[node.name] for node in inputs if node.name in matches]
    old_positions = {name: position for position, name in enumerate(old_order)}
    new_order = [node.name for node in after.nodes if node.name in old_positions]
    if old_order == new_order:
        return
    for position, name in enumerate(new_order):
        if old_positions[name] != position:
            yield name, FieldChange("position", str(old_positions[name]), str(position), "order")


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
    # Both are by the name in `before`.
    old_position = {node.name: position for position, node in enumerate(before.nodes)}
    position_after = {node.name: position for position, node in enumerate(after.nodes)}
    new_position = {old: position_after[new] for old, new in matches.items()}

    @cache
    def reordered_users(tensor: str) -> list[str]:
        users = [user for user in before.users.get(tensor, ()) if user in matches]
        if all(new_position[first] < new_position[second] for first, second in pairwise(users)):
            return []
        return users

    def overtaken(writer: Node) -> FieldChange | None:
        """The first reader of what it writes that now runs on its other side."""
        for tensor in _written_by(writer):
            for reader in reordered_users(tensor):
                was = "before" if old_position[writer.name] < old_position[reader] else "after"
                now = "before" if new_position[writer.name] < new_position[reader] else "after"
                if was != now:
                    name = matches[reader]
                    return FieldChange("runs", f"{was} {name}", f"{now} {name}", "order")
        return None

    for writer in writers:
        if change := overtaken(writer):
            yield matches[writer.name], change


def _written_by(node: Node) -> Iterator[str]:
    if node.operator:
        arguments = node.arguments()
        for parameter in node.operator.writes:
            yield from refs(arguments.get(parameter))
