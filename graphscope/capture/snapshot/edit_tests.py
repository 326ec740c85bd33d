"""Says for each value in a node's meta what would show that it has been edited or replaced."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import torch

from graphscope.capture.snapshot.meta_readers import READERS

EditTest: TypeAlias = Literal["address", "length", "version", "items", "contents"]
"""The three in the middle stand beside the address. `items` is the addresses in a list."""

ATOMS = frozenset({str, int, float, bool, type(None), torch.dtype, torch.qscheme})
_FLAT: dict[type, EditTest] = {tuple: "address", dict: "version", list: "items"}


class EditTests:
    """The test for each key of some meta, and the keys for each test but `val`."""

    __slots__ = ("by_address", "by_contents", "by_items", "by_length", "by_version", "each")

    def __init__(self, keys: tuple[Any, ...], each: tuple[EditTest, ...]) -> None:
        def having(*wanted: EditTest) -> tuple[Any, ...]:
            pairs = zip(keys, each, strict=True)
            return tuple(key for key, test in pairs if test in wanted and key != "val")

        self.each = each
        self.by_address = _getter(having("address", "length", "version", "items"))
        self.by_length, self.by_version = having("length"), having("version")
        self.by_items = having("items")
        self.by_contents = having("contents")
        """Their values may be graphs or tensors, which must not be held."""


class EditTestTable:
    def __init__(self) -> None:
        self.likely: dict[tuple[Any, ...], EditTests] = {}
        """By keys, the last tests that were asked for."""
        self._by_types: dict[tuple[Any, ...], EditTests] = {}
        self._shared: dict[tuple[Any, ...], EditTests] = {}
        self._deep: set[Any] = set()

    def tests_for(self, meta: dict[Any, Any]) -> EditTests:
        keys = tuple(meta)
        form = keys, *map(type, meta.values())
        if (tests := self._by_types.get(form)) is None:
            each = tuple(self._test(key, type(value)) for key, value in meta.items())
            tests = self._shared.setdefault((keys, each), EditTests(keys, each))
        self._by_types[form] = self.likely[keys] = tests
        return tests

    def admits(self, key: Any, value: Any) -> bool:
        """Whether the key's test is enough for a new value. If not, the tests are chosen anew."""
        if key in READERS or type(value) not in _FLAT:
            return True
        if ATOMS.issuperset(map(type, (*value, *value.values()) if type(value) is dict else value)):
            return True
        self._deep.add(key)
        self._by_types.clear()
        self.likely.clear()
        return False

    def _test(self, key: Any, kind: type) -> EditTest:
        if key == "val":
            return "contents"
        if kind in ATOMS or issubclass(kind, enum.Enum):
            return "address"
        if (reader := READERS.get(key)) is None:
            return "contents" if key in self._deep else _FLAT.get(kind, "contents")
        if reader.edits == "any":
            return "contents"
        if reader.edits == "shallow" and issubclass(kind, dict | list):
            return "version" if issubclass(kind, dict) else "length"
        return "address"


def _getter(keys: tuple[Any, ...]) -> Callable[[dict[Any, Any]], Sequence[Any]]:
    """Unlike `itemgetter`, it gives a tuple for any number of keys."""
    if not keys:
        return lambda _: ()
    return operator.itemgetter(*keys) if len(keys) > 1 else operator.itemgetter(*keys, *keys)
