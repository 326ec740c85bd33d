"""Pickles an object without some of its parts, which the script makes in another way."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

UNPICKLE = (
    "def unpickle(data, *parts):",
    "    class Unpickler(pickle.Unpickler):",
    "        def persistent_load(self, index):",
    "            return parts[index]",
    "",
    "    return Unpickler(io.BytesIO(data)).load()",
    "",
)
"""The source of the function that puts the object together again."""


@dataclass(frozen=True, slots=True)
class Pickled:
    data: bytes
    parts: list[object]
    """What was left out."""


def pickled(value: object, is_left_out: Callable[[object], bool]) -> Pickled:
    """`is_left_out` is asked about every object inside `value`."""
    parts: list[object] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            if obj is value or not is_left_out(obj):
                return None
            parts.append(obj)
            return len(parts) - 1

        def reducer_override(self, obj: object) -> Any:
            # Every partitioner of ExecuTorch holds one, and pickle refuses them.
            if isinstance(obj, MappingProxyType):
                return MappingProxyType, (dict(obj),)
            return NotImplemented

    file = io.BytesIO()
    Pickler(file).dump(value)
    return Pickled(file.getvalue(), parts)
