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

ROW = 17
BAR = 26
_CHIP_LETTERS = {"quantize": "q", "dequantize": "dq"}
_LONGEST_CHANGE = 20


class Row(NamedTuple):
    left: str
    right: str
    change: Change = None
    item: Item | None = None
    chips: tuple[tuple[Item, str], ...] = ()
    tip: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        chips = sum(chip_width(letters) + 3 for _, letters in self.chips)
        return 2 * PAD + width(self.left, CODE) + 14 + chips + width(self.right, CODE)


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
    cut = (before, after) != (change.before, change.after)
    tip = (f"{change.name}: {change.before} → {change.after}",) if cut else ()
    name = short(change.name, 24)
    if change.before == ABSENT:
        return Row(f"+ {name}", after, None if quiet else "added", tip=tip)
    if change.after == ABSENT:
        return Row(f"− {name}", before, None if quiet else "removed", tip=tip)
    return Row(name, f"{before} → {after}", None if quiet else "changed", tip=tip)


def _differing(before: str, after: str) -> tuple[str, str]:
    """Shortens two texts, keeping the place where they part in sight."""
    most = max(_LONGEST_CHANGE, 30 - min(len(before), len(after)))
    if max(len(before), len(after)) > most and min(len(before), len(after)) > 8:
        pairs = enumerate(zip(before, after, strict=False))
        shared = before[: next((i for i, (a, b) in pairs if a != b), len(after))]
        if shared in (before, after):
            rest = f"…{max(before, after, key=len)[len(shared) :]}"
            before, after = (before, rest) if shared == before else (rest, after)
        else:
            start = max(shared.rfind(", ") + 2 * (", " in shared), len(shared) - 12, 0)
            before, after = (_item_at(text, start, len(shared)) for text in (before, after))
    return short(before, most), short(after, most)


def _item_at(text: str, start: int, parting: int) -> str:
    stop = text.find(", ", parting)
    return "…" * (start > 0) + (text[start:] if stop < 0 else f"{text[start:stop]}…")


def constant_rows(item: Item, links: list[Link]) -> list[Row]:
    """In the order of the op's parameters, with a removed constant above its replacement."""
    parameters = item.node.operator.parameters if item.node.operator else ()
    order = {name: index for index, name in enumerate(parameters)}
    named = [(role(item, link), link) for link in links]
    named.sort(key=lambda pair: (order.get(pair[0], len(order)), pair[1].change != "removed"))
    return [_constant_row(item, name, link) for name, link in named]


def role(reader: Item, link: Link) -> str:
    if link.change == "removed" and reader.old and link.source.old:
        return roles(reader.old).get(link.source.old.name, "")
    return roles(reader.node).get(link.source.node.name, "")


def _constant_row(reader: Item, name: str, link: Link) -> Row:
    """A quantized weight is a chain of nodes: the row is the tensor, the others are chips."""
    tensor = link.source
    while tensor.rows:
        tensor = tensor.rows[0].source
    node = tensor.node
    full = node.constant.name if node.constant else op_name(node) if node.operator else node.target
    change = link.change or link.source.change or tensor.change
    own = link.change is not None and link.change != reader.change
    tail = ".".join(full.split(".")[-2:])
    if not name or name in ("self", "input", "other", "tensors"):
        left = tail
    elif own and not is_allocation(node):
        left = f"{name} {tail}"
    else:
        left = name
    if change and (change != reader.change or change == "changed"):
        left = f"{SIGNS[change]} {left}"
    else:
        change = None
    if change == "changed" and is_quiet(tensor) and is_quiet(link.source):
        change = None
    right = type_text(value_type(node) or reader.node.type if node.operator else value_type(node))
    values = node.constant.values if node.constant else None
    if isinstance(values, int | float) or (isinstance(values, tuple) and len(values) == 1):
        right = f"{short(number(values[0] if isinstance(values, tuple) else values), 12)} {right}"
    tip = (full, *changes(tensor)) if left != full or tensor.fields else ()
    chips = tuple(chip for chip in chips_of(link.source) if chip[0] is not tensor)
    return Row(short(left, 30), right, change, tensor, chips, tip)


def chips_of(item: Item) -> list[tuple[Item, str]]:
    """`item` after all the constants in it, each with a letter or two for what it is."""
    found: dict[Item, str] = {}
    for link in item.rows:
        if link.source.rows:
            found.update(chips_of(link.source))
        else:
            found.setdefault(link.source, short(role(item, link), 9)[:1] or "c")
    found[item] = _CHIP_LETTERS.get(quant_op(item.node) or "", "c")
    return list(found.items())


def changes(item: Item) -> list[str]:
    return [f"{change.name}: {change.before} → {change.after}" for change in item.fields]


def chip_width(letters: str) -> int:
    return width(letters, CODE) + 8
