"""The card that says what makes the file large."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from graphscope.analysis.facts.modules import repeated, starred
from graphscope.analysis.facts.size import NamedPart
from graphscope.analysis.figures import MethodFacts, ResultFacts
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Row, dotted, grouped, share_of
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import byte_size, counted, listed
from graphscope.model.pte import DELEGATE, WEIGHT

_MUCH_STORED_TWICE = 0.25
"""A row says "stored twice" if more than this share of its bytes are copies."""
_NEARLY_ALL = 0.9
"""A row has the dtype of this share of its bytes: a bias and scales come with an int8 weight."""


@dataclass(frozen=True, slots=True)
class _Group:
    """The bytes behind one row."""

    name: str
    bytes: int
    parts: Sequence[NamedPart] = ()


def size_card(facts: MethodFacts) -> Card:
    shared, pte = facts.shared, facts.owner.result.pte
    if pte is None:
        return unanswered("size")
    groups = _groups(shared, facts.owner.method)
    largest = max((group.bytes for group in groups), default=0)
    rows = tuple(_row(group, largest, facts.owner.prefix) for group in groups)
    files = ".pte and .ptd" if shared.has_ptd else ".pte"
    if facts.owner.prefix:
        files += " of all methods"
    note = ""
    if facts.owner.prefix and facts.owner.method in shared.parts_by_method:
        note = f"The weights and the code in these rows are those that {facts.owner.method} uses."
    if facts.figures.bytes is None:
        missing = counted(len(pte.missing), "weight")
        caption = f"{files}; not counted: {missing} in a .ptd that was not found"
        return Card("size", f"at least {byte_size(shared.counted_bytes)}", caption, rows, note=note)
    caption = f"{files}, every byte accounted for"
    return Card("size", byte_size(facts.figures.bytes), caption, rows, note=note)


def _groups(shared: ResultFacts, method: str) -> list[_Group]:
    """They add up to the files' length."""
    own = shared.parts_by_method.get(method, [])
    common = shared.parts_by_method.get(None, [])
    weights = [row for row in (*own, *common) if row.part.kind == WEIGHT]

    def place(row: NamedPart) -> str:
        return _place(row if row.same_as is None else shared.parts[row.same_as])

    by_place = grouped(weights, lambda row: starred(place(row)))
    by_place.sort(key=_total, reverse=True)
    named = [(repeated(map(place, rows)), rows) for rows in by_place[:MOST_ROWS]]
    named.append(("delegate code", [row for row in own if row.part.kind == DELEGATE]))
    named.sort(key=lambda name_and_rows: _total(name_and_rows[1]), reverse=True)
    named += [
        ("other weights", [row for rows in by_place[MOST_ROWS:] for row in rows]),
        ("program and padding", [row for row in common if row.part.kind != WEIGHT]),
    ]
    groups = [_Group(name, _total(rows), rows) for name, rows in named if rows]
    if of_others := shared.counted_bytes - sum(group.bytes for group in groups):
        groups.append(_Group(_name_of_others(shared, method), of_others))
    return groups


def _name_of_others(shared: ResultFacts, method: str) -> str:
    """Says which methods read the bytes that this one does not."""
    names = [
        name
        for name, rows in shared.parts_by_method.items()
        if name is not None and any(method not in shared.methods_of(row) for row in rows)
    ]
    return f"used only by {listed(names)}"


def _total(rows: Sequence[NamedPart]) -> int:
    return sum(row.part.bytes for row in rows)


def _place(row: NamedPart) -> str:
    if row.module:
        return _block_of(row.module)
    if row.delegate and not row.is_named:
        return f"weights of {row.delegate}"
    return row.name


def _block_of(module: str) -> str:
    """A module, cut one level below its last index: `layers.3.mlp` for `layers.3.mlp.up`."""
    words = module.split(".")
    indices = [position for position, word in enumerate(words) if word.isdecimal()]
    return ".".join(words[: indices[-1] + 2]) if indices else module


def _row(group: _Group, largest_bytes: int, prefix: str) -> Row:
    share = share_of(group.bytes, largest_bytes)
    if not group.parts:
        return Row((Cell(group.name), Cell(byte_size(group.bytes))), share)
    largest = max(group.parts, key=lambda row: row.part.bytes)
    copies = [row for row in group.parts if row.same_as is not None]
    is_twice = _total(copies) > _MUCH_STORED_TWICE * group.bytes
    path = next((path for path in largest.part.nodes if path.startswith(prefix)), None)
    link = Cell(group.name) if path is None else Cell(group.name, largest.step, path)
    words = dotted(byte_size(group.bytes), "stored twice" if is_twice else _dtype(group))
    return Row((link, Cell(words)), share, is_twice)


def _dtype(group: _Group) -> str | None:
    """That of most of its bytes, if one is."""
    sizes: Counter[str | None] = Counter()
    for row in group.parts:
        sizes[row.dtype] += row.part.bytes
    ((dtype, size),) = sizes.most_common(1)
    if dtype is None or 2 * size <= group.bytes:
        return None
    return dtype if size >= _NEARLY_ALL * group.bytes else f"mostly {dtype}"
