"""Tables that hold each shared thing once; everything else refers to it by its row's number."""

import math
from collections.abc import Iterable
from typing import Any

from graphscope.formats import limits
from graphscope.formats.codecs import Codec, as_array
from graphscope.formats.errors import DamagedError, expected, quoted
from graphscope.model import FrozenDict, Plain, Ref, Text


class RowTable:
    """Filled either by writing objects or by reading rows. A row refers to earlier rows only."""

    def __init__(self, noun: str, row: Codec | None = None, merge: bool = True) -> None:
        """With `merge`, equal objects share a row. Otherwise only the same object does."""
        self.noun = noun
        self.row = row
        self.rows: list[Any] = []
        # Not a list, which would take a negative number for a position.
        self.objects: dict[int, Any] = {}
        self.reference = Codec(self.number, self.lookup)
        self._merge = merge
        self._by_identity: dict[int, int] = {}
        self._by_content: dict[object, int] = {}
        self._alive: list[object] = []

    def number(self, value: Any) -> int:
        """The number of the value's row, which is added if it is new."""
        number = self._by_identity.get(id(value))
        if number is not None:
            return number
        row = self._write(value)
        number = len(self.rows)
        if self._merge:
            # The repr tells 1, 1.0 and True from each other, which are equal as keys.
            number = self._by_content.setdefault(repr(row), number)
        if number == len(self.rows):
            self.rows.append(row)
            self._add(value, row)
        self._by_identity[id(value)] = number
        # An id is unique only while its object lives.
        self._alive.append(value)
        return number

    def lookup(self, number: Any) -> Any:
        if type(number) is not int or number not in self.objects:
            cause = "is not defined before this use (a dangling reference or a cycle)"
            raise DamagedError(f"{self.noun} {quoted(number)} {cause}")
        return self.objects[number]

    def lookup_all(self, numbers: Any) -> list[Any]:
        try:
            return list(map(self.objects.__getitem__, numbers))
        except KeyError:  # The slower way says which number is wrong.
            return list(map(self.lookup, numbers))

    def fill(self, rows: Any) -> None:
        listed = as_array(rows)
        try:
            for row in listed:
                self._add(self._read(row), row)
        except DamagedError as error:
            raise error.within(f"{self.noun} {len(self.objects)}") from None

    def _add(self, value: Any, row: Any) -> None:
        self.objects[len(self.objects)] = value

    def _write(self, value: Any) -> Any:
        assert self.row
        return self.row.write(value)

    def _read(self, row: Any) -> Any:
        assert self.row
        return self.row.read(row)


_ITEM_SIZE = 8
"""What a number, or the punctuation around an item, counts as in a value's size."""
_EXACT_IN_JSON = 2**53
# Python refuses to print an integer of more than 4,300 digits.
_PRINTABLE_BITS = 14_000


class ValueTable(RowTable):
    """Plain values. It tracks how large each is written out, since sharing can hide any size."""

    def __init__(self) -> None:
        super().__init__("value")
        self.sizes: list[int] = []
        self._depths: list[int] = []
        self.is_cut = False

    def _add(self, value: Plain, row: Any) -> None:
        size = _ITEM_SIZE
        depth = 0
        if isinstance(value, str):
            size += len(value)
        elif isinstance(value, tuple | dict):
            items = row[1:]
            size += sum([self.sizes[item] for item in items])
            depth = 1 + max([self._depths[item] for item in items], default=0)
            limits.VALUE_SIZE.check(size)
            limits.NESTING.check(depth)
        self.objects[len(self.objects)] = value
        self.sizes.append(size)
        self._depths.append(depth)

    def _fitted(self, items: Iterable[Plain]) -> list[int]:
        """The items' numbers. Those that would take their container past a limit are cut."""
        numbers = list(map(self.number, items))
        room = limits.VALUE_SIZE.most - _ITEM_SIZE * (1 + 2 * len(numbers))
        smallest_first = sorted(range(len(numbers)), key=lambda n: self.sizes[numbers[n]])
        for position in smallest_first:
            number = numbers[position]
            room -= self.sizes[number] - _ITEM_SIZE
            if room < 0 or self._depths[number] == limits.NESTING.most:
                numbers[position] = self.number(Text("…"))
                self.is_cut = True
        return numbers

    def _write(self, value: Plain) -> Any:
        if isinstance(value, tuple):
            return ["tuple", *self._fitted(value)]
        if isinstance(value, dict):
            keys = tuple(value)
            return ["dict", *self._fitted((keys, *value.values()))]
        return _write_atom(value)

    def _read(self, row: Any) -> Any:
        if type(row) is not list or not row or row[0] not in ("tuple", "dict"):
            return _read_atom(row)
        items = list(map(self.lookup, row[1:]))
        return tuple(items) if row[0] == "tuple" else _mapping(items)


_KEY_TYPES = frozenset((str, Ref, Text))
_ATOMS = {"ref": Ref, "text": Text, "float": float, "int": int}


def _mapping(items: list[Any]) -> FrozenDict[Plain]:
    keys = items.pop(0) if items else None
    if type(keys) is tuple and len(keys) == len(items) and _KEY_TYPES.issuperset(map(type, keys)):
        return FrozenDict(zip(keys, items, strict=True))
    raise DamagedError("a dict needs a tuple of strings for its keys, and a value for each")


def _write_atom(value: object) -> Any:
    """A value that JSON would change, or could not tell from another, is written with its kind."""
    if isinstance(value, Ref):
        return ["ref", str(value)]
    if isinstance(value, Text):
        return ["text", str(value)]
    if isinstance(value, float):
        has_fraction = math.isfinite(value) and not value.is_integer()
        return float(value) if has_fraction else ["float", repr(float(value))]
    if isinstance(value, int) and abs(value) > _EXACT_IN_JSON:
        printable = value.bit_length() < _PRINTABLE_BITS
        return ["int", str(value)] if printable else ["text", hex(value)]
    if value is None or isinstance(value, int | str):
        return value
    return ["text", repr(value)]


def _read_atom(row: Any) -> Any:
    if type(row) is not list and type(row) is not dict:
        return row
    try:
        kind, text = row
        if type(row) is list and type(text) is str:
            return _ATOMS[kind](text)
    except (KeyError, TypeError, ValueError):
        pass
    raise expected("a value", row)
