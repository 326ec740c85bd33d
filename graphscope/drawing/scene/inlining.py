"""Moves constants into the boxes that read them, and folds quantize/dequantize pairs to badges."""

from graphscope.analysis.quant import quant_op
from graphscope.drawing.scene.union import Item, Link
from graphscope.drawing.view import View
from graphscope.model import Node

_MANY_READERS = 6
_LONG_EDGE = 5
_MOST_CHIPS = 8


def inline(items: list[Item], view: View) -> list[Item]:
    """The items that remain boxes or badges of their own, in topological order."""
    users = users_of(items)
    inside: set[Item] = set()
    for item in items:
        if rows := tuple(link for link in item.inputs if link.source in inside):
            item.rows = rows
            item.inputs = [link for link in item.inputs if link.source not in inside]
        if not item.inputs and not item.late and _is_row(item, users.get(item, []), view):
            inside.add(item)
            item.owner = users[item][0]
    boxes = [item for item in items if item not in inside]
    if not view.inline_constants:
        boxes = _constants_by_their_readers(boxes, users)
    return _with_badges(boxes, users) if view.badges else boxes


def users_of(items: list[Item]) -> dict[Item, list[Item]]:
    users: dict[Item, list[Item]] = {}
    for item in items:
        for source, _ in item.inputs:
            users.setdefault(source, []).append(item)
    return users


def far_reaching(items: list[Item]) -> dict[Item, int]:
    """Counts the readers of those that have many, mostly far away: a mask, not a router's input."""
    heights = dict.fromkeys(items, 0)
    for item in reversed(items):
        for source, _ in item.inputs:
            heights[source] = max(heights[source], heights[item] + 1)
    # A diff may hold each reader twice, as it was and as it is.
    lengths: dict[tuple[Item, bool], list[int]] = {}
    for item in items:
        for source, change in item.inputs:
            side = lengths.setdefault((source, change == "removed"), [])
            side.append(heights[source] - heights[item])
    return {
        source: len(side)
        for (source, _), side in lengths.items()
        if len(side) >= _MANY_READERS and 2 * sum(n >= _LONG_EDGE for n in side) > len(side)
    }


def is_allocation(node: Node) -> bool:
    """Memory planning gives every op one of these for its `out`."""
    return node.op == "call_function" and node.target.endswith("memory.alloc")


def _is_row(item: Item, users: list[Item], view: View) -> bool:
    node = item.node
    if not users:
        return False
    if item.inner:
        return node.op == "get_attr" and len(set(users)) == 1
    if not view.inline_constants:
        return False
    if item.rows:
        return view.badges and quant_op(node) is not None and len({*item.members()}) <= _MOST_CHIPS
    return node.constant is not None or node.op == "get_attr" or is_allocation(node)


def _constants_by_their_readers(boxes: list[Item], users: dict[Item, list[Item]]) -> list[Item]:
    """FX declares all weights at the top, from where each would need a long edge."""
    waiting = {box for box in boxes if box.node.constant and not box.inputs and box in users}
    ordered: dict[Item, None] = {}
    for box in boxes:
        if box not in waiting:
            ordered.update((source, None) for source, _ in box.inputs if source in waiting)
            ordered[box] = None
    return list(ordered)


def _with_badges(boxes: list[Item], users: dict[Item, list[Item]]) -> list[Item]:
    badge_of: dict[Item, Item] = {}
    for item in boxes:
        if badge_of and any(link.source in badge_of for link in item.inputs):
            moved = (Link(badge_of.get(source, source), change) for source, change in item.inputs)
            item.inputs = list(dict.fromkeys(moved))
        if "quantize_" in item.node.target and quant_op(item.node) == "quantize":
            readers = users.get(item, [])
            if readers and all(_pairs_with(item, reader) for reader in readers):
                item.dequantizes = tuple(dict.fromkeys(readers))
                for reader in readers:
                    badge_of[reader] = reader.owner = item
    return [item for item in boxes if item not in badge_of]


def _pairs_with(quantize: Item, reader: Item) -> bool:
    """A badge has no room to show an edge inside it, so the two must come and go together."""
    fate = None if quantize.change == "changed" else quantize.change
    return (
        quant_op(reader.node) == "dequantize"
        and (reader.node.tag, reader.taken_by) == (quantize.node.tag, quantize.taken_by)
        and (None if reader.change == "changed" else reader.change) == fate
        and not reader.late
        and all(link == (quantize, fate) or link in quantize.inputs for link in reader.inputs)
    )
