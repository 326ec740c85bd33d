"""The lines inside an op's box: what changed, the constants that it reads, its subgraphs."""

from typing import NamedTuple

from graphscope.analysis.diff.fields import ABSENT, FieldChange
from graphscope.analysis.quant import quant_op
from graphscope.drawing.scene.captions import number, op_name, roles, type_text, value_type
from graphscope.drawing.scene.counts import FoldCounts, count_level
from graphscope.drawing.scene.inlining import is_allocation
from graphscope.drawing.scene.shown_changes import is_quiet
from graphscope.drawing.scene.text import CODE, HEADER, PAD, short, width
from graphscope.drawing.scene.union import SIGNS, Change, Item, Level, Link
from graphscope.model import Node

ROW = 17
BAR = 26
CHIP_GAP = 3
_VAGUE_ROLES = ("", "self", "input", "other", "tensors")
_CHIP_LETTERS: dict[str | None, str] = {"quantize": "q", "dequantize": "dq"}
_LONGEST_CHANGE = 20


class Chip(NamedTuple):
    """A node that is drawn as a letter or two, such as the scale or the dequantize of a weight."""

    item: Item
    letters: str

    @property
    def width(self) -> int:
        return width(self.letters, CODE) + 8


class Row(NamedTuple):
    left: str
    right: str
    change: Change = None
    item: Item | None = None
    chips: tuple[Chip, ...] = ()
    tooltip: tuple[str, ...] = ()

    @property
    def chips_width(self) -> int:
        return sum(chip.width + CHIP_GAP for chip in self.chips)

    @property
    def width(self) -> int:
        return 2 * PAD + width(self.left, CODE) + 14 + self.chips_width + width(self.right, CODE)


class Bar(NamedTuple):
    """Opens something inside a box: a subgraph, or the rest of a long list of constants."""

    key: str
    title: str
    counts: FoldCounts
    change: Change = None
    item: Item | None = None
    """A subgraph's `get_attr`, unless that is the box itself."""
    is_open: bool = False

    @property
    def width(self) -> int:
        return 2 * PAD + 28 + width(self.title, HEADER) + self.counts.width


def bar(level: Level, item: Item | None) -> Bar:
    return Bar(level.key, short(level.name, 32), count_level(level), level.change, item)


def change_row(change: FieldChange, quiet: bool) -> Row:
    before, after = _differing(change.before, change.after)
    was_cut = before != change.before or after != change.after
    tooltip = (_change_text(change),) if was_cut else ()
    name = short(change.name, 24)
    if change.before == ABSENT:
        row = Row(f"+ {name}", after, "added", tooltip=tooltip)
    elif change.after == ABSENT:
        row = Row(f"− {name}", before, "removed", tooltip=tooltip)
    else:
        row = Row(name, f"{before} → {after}", "changed", tooltip=tooltip)
    return row._replace(change=None) if quiet else row


def _differing(before: str, after: str) -> tuple[str, str]:
    """Shortens two texts, keeping the place where they part in sight."""
    shorter, longer = sorted([len(before), len(after)])
    most = max(_LONGEST_CHANGE, 30 - shorter)
    if longer > most and shorter > 8:
        shared = _shared_start(before, after)
        if shared == before:
            after = "…" + after.removeprefix(shared)
        elif shared == after:
            before = "…" + before.removeprefix(shared)
        else:
            before = _differing_item(before, shared)
            after = _differing_item(after, shared)
    return short(before, most), short(after, most)


def _shared_start(first: str, second: str) -> str:
    for index, (letter, other) in enumerate(zip(first, second, strict=False)):
        if letter != other:
            return first[:index]
    return min(first, second, key=len)


def _differing_item(text: str, shared: str) -> str:
    """The item of a comma-separated list in which `text` goes on past `shared`."""
    _, _, start_of_item = shared.rpartition(", ")
    start_of_item = start_of_item[-12:]
    end_of_item, comma, _ = text.removeprefix(shared).partition(", ")
    item = start_of_item + end_of_item
    if start_of_item != shared:
        item = f"…{item}"
    return f"{item}…" if comma else item


def constant_rows(item: Item, links: list[Link]) -> list[Row]:
    """In the order of the op's parameters, with a removed constant above its replacement."""
    if not links:
        return []
    parameters = item.node.operator.parameters if item.node.operator else ()
    position = {name: index for index, name in enumerate(parameters)}
    role_of = {link: _role(item, link) for link in links}

    def order(link: Link) -> tuple[int, bool]:
        return position.get(role_of[link], len(position)), link.change != "removed"

    return [_constant_row(item, role_of[link], link) for link in sorted(links, key=order)]


def _role(reader: Item, link: Link) -> str:
    """The parameter through which `reader` reads the link; empty if it has no name."""
    if link.change == "removed" and reader.old and link.source.old:
        return roles(reader.old).get(link.source.old.name, "")
    return roles(reader.node).get(link.source.node.name, "")


def _constant_row(reader: Item, role: str, link: Link) -> Row:
    """A quantized weight is a chain of nodes: the row is the tensor, the others are chips."""
    tensor = link.source
    while tensor.rows:
        tensor = tensor.rows[0].source
    full_name = _constant_name(tensor.node)
    short_name = ".".join(full_name.split(".")[-2:])
    was_swapped = link.change is not None and link.change != reader.change
    if role in _VAGUE_ROLES:
        left = short_name
    elif was_swapped and not is_allocation(tensor.node):
        left = f"{role} {short_name}"
    else:
        left = role

    change = link.change or link.source.change or tensor.change
    if change in ("added", "removed") and change == reader.change:
        change = None  # The whole box says so already.
    if change:
        left = f"{SIGNS[change]} {left}"
    if change == "changed" and is_quiet(tensor) and is_quiet(link.source):
        change = None

    tooltip = (full_name, *changes(tensor)) if left != full_name or tensor.fields else ()
    chips = tuple(chip for chip in chips_of(link.source) if chip.item is not tensor)
    right = _constant_value(tensor.node, reader.node)
    return Row(short(left, 30), right, change, tensor, chips, tooltip)


def _constant_name(node: Node) -> str:
    if node.constant:
        return node.constant.name
    return op_name(node) if node.operator else node.target


def _constant_value(node: Node, reader: Node) -> str:
    """Its type, after its value if it is a single number."""
    its_type = value_type(node)
    if its_type is None and node.operator:
        its_type = reader.type  # A planned `out` buffer has the type of the op's result.
    values = node.constant.values if node.constant else None
    if isinstance(values, int | float):
        values = (values,)
    if isinstance(values, tuple) and len(values) == 1:
        return f"{short(number(values[0]), 12)} {type_text(its_type)}"
    return type_text(its_type)


def chips_of(item: Item) -> list[Chip]:
    """A chip for each constant in `item`, and last one for `item` itself."""
    chips: dict[Item, Chip] = {}
    for link in item.rows:
        if link.source.rows:
            for chip in chips_of(link.source):
                chips[chip.item] = chip
        elif link.source not in chips:
            role = short(_role(item, link), 9)
            chips[link.source] = Chip(link.source, role[0] if role else "c")
    chips[item] = Chip(item, _CHIP_LETTERS.get(quant_op(item.node), "c"))
    return list(chips.values())


def changes(item: Item) -> list[str]:
    return [_change_text(change) for change in item.fields]


def _change_text(change: FieldChange) -> str:
    return f"{change.name}: {change.before} → {change.after}"
