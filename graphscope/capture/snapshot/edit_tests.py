"""Says for each value in a node's meta what would show that it has been edited or replaced."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import torch

from graphscope.capture.snapshot.meta_readers import READERS

EditTest: TypeAlias = Literal["address", "length", "version", "items", "contents"]
"""`length`, `version` and `items` look at the address too. `items` is the addresses in a list."""

ATOMS = frozenset({str, int, float, bool, type(None), torch.dtype, torch.qscheme})
"""The types whose values cannot be edited."""
_FLAT_CONTAINERS: dict[type, EditTest] = {tuple: "address", dict: "version", list: "items"}
"""The test for a container that holds only atoms."""


class EditTests:
    """The test for each key of some meta, and the keys for each test. `val` has its own."""

    __slots__ = ("by_address", "by_contents", "by_items", "by_length", "by_version", "in_order")

    def __init__(self, keys: tuple[Any, ...], in_order: tuple[EditTest, ...]) -> None:
        def keys_with(*wanted: EditTest) -> tuple[Any, ...]:
            pairs = zip(keys, in_order, strict=True)
            return tuple(key for key, test in pairs if test in wanted and key != "val")

        self.in_order = in_order
        self.by_address = _getter(keys_with("address", "length", "version", "items"))
        """Gives the values themselves."""
        self.by_length = keys_with("length")
        self.by_version = keys_with("version")
        self.by_items = keys_with("items")
        self.by_contents = keys_with("contents")
        """Their values may be graphs or tensors, which must not be held."""


class EditTestTable:
    def __init__(self) -> None:
        self.likely: dict[tuple[Any, ...], EditTests] = {}
        """By the keys of some meta, the last tests that were asked for."""
        self._by_types: dict[tuple[Any, ...], EditTests] = {}
        self._shared: dict[tuple[Any, ...], EditTests] = {}
        self._nested_keys: set[Any] = set()
        """The keys that were seen to hold a container of more than atoms."""

    def tests_for(self, meta: dict[Any, Any]) -> EditTests:
        keys = tuple(meta)
        keys_and_types = keys, *map(type, meta.values())
        tests = self._by_types.get(keys_and_types)
        if tests is None:
            in_order = tuple(self._test(key, type(value)) for key, value in meta.items())
            tests = self._shared.setdefault((keys, in_order), EditTests(keys, in_order))
            self._by_types[keys_and_types] = tests
        self.likely[keys] = tests
        return tests

    def suffices_for(self, key: Any, value: Any) -> bool:
        """Whether the key's test is enough for a new value. If not, the tests are chosen anew."""
        if key in READERS or type(value) not in _FLAT_CONTAINERS:
            return True
        items = (*value, *value.values()) if type(value) is dict else value
        if ATOMS.issuperset(map(type, items)):
            return True
        self._nested_keys.add(key)
        self._by_types.clear()
        self.likely.clear()
        return False

    def _test(self, key: Any, value_type: type) -> EditTest:
        if key == "val":
            return "contents"
        if value_type in ATOMS or issubclass(value_type, enum.Enum):
            return "address"
        reader = READERS.get(key)
        if reader is None and key not in self._nested_keys:
            return _FLAT_CONTAINERS.get(value_type, "contents")
        if reader is None or reader.edits == "any":
            return "contents"
        if reader.edits == "shallow" and issubclass(value_type, dict):
            return "version"
        if reader.edits == "shallow" and issubclass(value_type, list):
            return "length"
        return "address"


def _getter(keys: tuple[Any, ...]) -> Callable[[dict[Any, Any]], Sequence[Any]]:
    """`itemgetter` gives a tuple only for two keys or more."""
    if len(keys) > 1:
        return operator.itemgetter(*keys)
    return lambda meta: [meta[key] for key in keys]
