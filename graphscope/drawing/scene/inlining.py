"""Moves constants into the boxes that read them, and folds quantize/dequantize pairs to badges."""

from statistics import median_low

from graphscope.analysis.quant import quant_op
from graphscope.drawing.scene.union import Change, Item, Link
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
        rows = tuple(link for link in item.inputs if link.source in inside)
        if rows:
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
        for link in item.inputs:
            users.setdefault(link.source, []).append(item)
    return users


def far_reaching(items: list[Item]) -> dict[Item, int]:
    """Counts the readers of each item that has many, most of them far away, as a mask has."""
    heights = dict.fromkeys(items, 0)
    for item in reversed(items):
        for link in item.inputs:
            heights[link.source] = max(heights[link.source], heights[item] + 1)
    # A diff may hold each reader twice, as it was and as it is, so each side is counted alone.
    edge_lengths: dict[Link, list[int]] = {}
    for item in items:
        for link in item.inputs:
            side = Link(link.source, "removed" if link.change == "removed" else None)
            edge_lengths.setdefault(side, []).append(heights[link.source] - heights[item])
    readers = {}
    for side, lengths in edge_lengths.items():
        if len(lengths) >= _MANY_READERS and median_low(lengths) >= _LONG_EDGE:
            readers[side.source] = len(lengths)
    return readers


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
        return (
            view.badges and quant_op(node) is not None and len(set(item.members())) <= _MOST_CHIPS
        )
    return node.constant is not None or node.op == "get_attr" or is_allocation(node)


def _constants_by_their_readers(boxes: list[Item], users: dict[Item, list[Item]]) -> list[Item]:
    """FX declares all weights at the top, from where each would need a long edge."""
    waiting = {box for box in boxes if box.node.constant and not box.inputs and box in users}
    ordered = []
    for box in boxes:
        if box not in waiting:
            ordered += [link.source for link in box.inputs if link.source in waiting]
            ordered.append(box)
    return list(dict.fromkeys(ordered))


def _with_badges(boxes: list[Item], users: dict[Item, list[Item]]) -> list[Item]:
    """A quantize that only its own dequantizes read takes them in, and their readers with them."""
    badge_of: dict[Item, Item] = {}
    for item in boxes:
        if badge_of and any(link.source in badge_of for link in item.inputs):
            links = [Link(badge_of.get(source, source), change) for source, change in item.inputs]
            item.inputs = list(dict.fromkeys(links))
        if "quantize_" not in item.node.target or quant_op(item.node) != "quantize":
            continue
        readers = users.get(item, [])
        if all(_pairs_with(item, reader) for reader in readers):
            item.dequantizes = tuple(dict.fromkeys(readers))
            for reader in readers:
                reader.owner = item
                badge_of[reader] = item
    return [item for item in boxes if item not in badge_of]


def _pairs_with(quantize: Item, reader: Item) -> bool:
    """A badge has no room to show an edge inside it, so the two must come and go together."""
    if quant_op(reader.node) != "dequantize" or reader.late:
        return False
    if reader.node.tag != quantize.node.tag or reader.taken_by != quantize.taken_by:
        return False
    change = _added_or_removed(quantize)
    if _added_or_removed(reader) != change:
        return False
    allowed_inputs = [Link(quantize, change), *quantize.inputs]
    return all(link in allowed_inputs for link in reader.inputs)


def _added_or_removed(item: Item) -> Change:
    return None if item.change == "changed" else item.change
