"""Says for each value in a node's meta what would show that it has been edited or replaced."""

import enum
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import torch

from graphscope.capture.snapshot.meta_readers import READERS

Sign: TypeAlias = Literal["address", "length", "version", "items", "contents"]
"""The three in the middle stand beside the address. `items` is the addresses in a list."""
Getter: TypeAlias = Callable[[dict[Any, Any]], Sequence[Any]]

ATOMS = frozenset({str, int, float, bool, type(None), torch.dtype, torch.qscheme})
_FLAT: dict[type, Sign] = {tuple: "address", dict: "version", list: "items"}


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """For all meta with the same keys and signs. `val` is left to the reader."""

    signs: tuple[Sign, ...]
    """One for each key, in order."""
    by_address: Getter
    by_length: tuple[Any, ...]
    """Keys, like the rest."""
    by_version: tuple[Any, ...]
    by_items: tuple[Any, ...]
    by_contents: tuple[Any, ...]
    """Their values may be graphs or tensors, which must not be held."""


class Planner:
    def __init__(self) -> None:
        self.likely: dict[tuple[Any, ...], Plan] = {}
        """By keys, the last plan that was asked for."""
        self._by_types: dict[tuple[Any, ...], Plan] = {}
        self._by_signs: dict[tuple[Any, ...], Plan] = {}
        self._deep: set[Any] = set()

    def plan(self, meta: dict[Any, Any]) -> Plan:
        keys = tuple(meta)
        form = keys, *map(type, meta.values())
        if (plan := self._by_types.get(form)) is None:
            signs = tuple(self._sign(key, type(value)) for key, value in meta.items())
            plan = self._by_types[form] = self._by_signs.setdefault(
                (keys, signs), _plan(keys, signs)
            )
        self.likely[keys] = plan
        return plan

    def admits(self, key: Any, value: Any) -> bool:
        """Whether the plan's sign is enough for a new value. If not, the plans are made anew."""
        if key in READERS or type(value) not in _FLAT:
            return True
        if ATOMS.issuperset(map(type, (*value, *value.values()) if type(value) is dict else value)):
            return True
        self._deep.add(key)
        self._by_types.clear()
        self.likely.clear()
        return False

    def _sign(self, key: Any, kind: type) -> Sign:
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


def _plan(keys: tuple[Any, ...], signs: tuple[Sign, ...]) -> Plan:
    def having(*wanted: Sign) -> tuple[Any, ...]:
        pairs = zip(keys, signs, strict=True)
        return tuple(key for key, sign in pairs if sign in wanted and key != "val")

    return Plan(
        signs,
        _getter(having("address", "length", "version", "items")),
        having("length"),
        having("version"),
        having("items"),
        having("contents"),
    )


def _getter(keys: tuple[Any, ...]) -> Getter:
    """Unlike `itemgetter`, it gives a tuple for any number of keys."""
    if not keys:
        return lambda _: ()
    return operator.itemgetter(*keys) if len(keys) > 1 else operator.itemgetter(*keys, *keys)
