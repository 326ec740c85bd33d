"""Codecs: each writes one kind of value as JSON, and checks it on reading."""

import dataclasses
import math
from array import array
from collections.abc import Callable, Iterable
from itertools import accumulate, chain
from operator import sub
from typing import Any, NamedTuple

from graphscope.formats.errors import DamagedError, expected
from graphscope.model import EMPTY, FrozenDict


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def exactly(kind: type, what: str) -> Codec:
    def read(data: Any) -> Any:
        if type(data) is not kind:
            raise expected(what, data)
        return data

    return Codec(kind, read)


STRING = exactly(str, "a string")
INTEGER = exactly(int, "an integer")
BOOLEAN = exactly(bool, "true or false")
as_array = exactly(list, "an array").read
as_object = exactly(dict, "an object").read


def _read_number(data: Any) -> float:
    # Tools that reformat JSON write 1.0 as 1.
    if type(data) is float or (type(data) is int and abs(data) < 1e300):
        return float(data)
    if data in ("nan", "inf", "-inf", "NaN", "Infinity", "-Infinity"):
        return float(data)
    raise expected("a number", data)


NUMBER = Codec(lambda x: float(x) if math.isfinite(x) else repr(float(x)), _read_number)


def _write_deltas(numbers: Iterable[int]) -> list[int]:
    listed = list(numbers)
    return list(map(sub, listed, chain([0], listed)))


def _read_deltas(data: Any) -> "array[int]":
    try:
        return array("q", accumulate(as_array(data)))
    except (TypeError, OverflowError):
        raise expected("64-bit integers", data) from None


DELTAS = Codec(_write_deltas, _read_deltas)
"""Integers, each as its distance from the last: most are 1, which compresses to nothing."""


def one_of(*choices: str) -> Codec:
    def read(data: Any) -> Any:
        if data not in choices:
            raise expected(f"one of {', '.join(choices)}", data)
        return data

    return Codec(str, read)


def optional(codec: Codec) -> Codec:
    write, read = codec
    return Codec(
        lambda value: None if value is None else write(value),
        lambda data: None if data is None else read(data),
    )


def many(codec: Codec) -> Codec:
    """A tuple, as an array."""

    def read(data: Any) -> tuple[Any, ...]:
        items: list[Any] = []
        listed = as_array(data)
        try:
            items.extend(map(codec.read, listed))
        except DamagedError as error:
            raise error.within(f"item {len(items)}") from None
        return tuple(items)

    return Codec(lambda values: list(map(codec.write, values)), read)


def pair(first: Codec, second: Codec) -> Codec:
    def read(data: Any) -> tuple[Any, Any]:
        if len(as_array(data)) != 2:
            raise expected("a pair", data)
        return first.read(data[0]), second.read(data[1])

    return Codec(lambda value: [first.write(value[0]), second.write(value[1])], read)


def named(codec: Codec) -> Codec:
    """A mapping, as an array of pairs: tools that reformat JSON may sort an object's keys."""
    pairs = many(pair(STRING, codec))
    return Codec(
        lambda mapping: pairs.write(mapping.items()),
        lambda data: FrozenDict(pairs.read(data)) or EMPTY,
    )


def record(model: type, /, **fields: Codec) -> Codec:
    """A dataclass, as an object. A field that has a default may be absent."""
    required = {
        field.name for field in dataclasses.fields(model) if field.default is dataclasses.MISSING
    }

    def write(value: Any) -> dict[str, Any]:
        return {name: codec.write(getattr(value, name)) for name, codec in fields.items()}

    def read(data: Any) -> Any:
        given = as_object(data)
        present = (name for name in fields if name in given or name in required)
        return model(**{name: member(given, name, fields[name].read) for name in present})

    return Codec(write, read)


def member(data: Any, name: str, read: Callable[[Any], Any]) -> Any:
    """Reads one entry of an object, which must be there."""
    if name not in as_object(data):
        raise DamagedError(f"{name!r} is missing")
    try:
        return read(data[name])
    except DamagedError as error:
        raise error.within(name) from None


def union(data: Any) -> tuple[str, Any]:
    """The kind and the content of a choice, which torch saves as an object of one entry."""
    if type(data) is not dict or len(data) != 1:
        raise expected("an object with one entry", data)
    ((kind, content),) = data.items()
    return kind, content
