"""A codec writes one kind of value as JSON, and checks it on reading."""

import math
from array import array
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, fields
from functools import cache, reduce
from itertools import accumulate, chain
from operator import or_, sub
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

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


def _write_number(number: float) -> float | str:
    return float(number) if math.isfinite(number) else repr(float(number))


NUMBER = Codec(_write_number, _read_number)
_ATOMS = {str: STRING, int: INTEGER, bool: BOOLEAN, float: NUMBER}
_hints = cache(get_type_hints)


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
        items = []
        for position, item in enumerate(as_array(data)):
            try:
                items.append(codec.read(item))
            except DamagedError as error:
                raise error.within(f"item {position}") from None
        return tuple(items)

    return Codec(lambda values: list(map(codec.write, values)), read)


def pair(first: Codec, second: Codec) -> Codec:
    def write(value: tuple[Any, Any]) -> list[Any]:
        left, right = value
        return [first.write(left), second.write(right)]

    def read(data: Any) -> tuple[Any, Any]:
        if len(as_array(data)) != 2:
            raise expected("a pair", data)
        left, right = data
        return first.read(left), second.read(right)

    return Codec(write, read)


def named(codec: Codec) -> Codec:
    """A mapping, as an array of pairs: tools that reformat JSON may sort an object's keys."""
    pairs = many(pair(STRING, codec))
    return Codec(
        lambda mapping: pairs.write(mapping.items()),
        lambda data: FrozenDict(pairs.read(data)) or EMPTY,
    )


class CodecsByType(dict[Any, Codec]):
    """The codec of each annotation. One that was not put in follows from the annotation itself."""

    def __missing__(self, hint: Any) -> Codec:
        origin, parts = get_origin(hint), get_args(hint)
        if hint in _ATOMS:
            return _ATOMS[hint]
        if origin is Literal:
            return one_of(*parts)
        if origin is tuple:
            first, second = parts
            return many(self[first]) if second is ... else pair(self[first], self[second])
        if origin is FrozenDict:
            (item,) = parts
            return named(self[item])
        if NoneType in parts:
            others = [part for part in parts if part is not NoneType]
            return optional(self[reduce(or_, others)])
        # A record may hold one of its own kind, whose codec is then looked up when it is used.
        self[hint] = Codec(
            lambda value: self[hint].write(value), lambda data: self[hint].read(data)
        )
        self[hint] = self.record(hint)
        return self[hint]

    def record(self, model: type, /, **special: Codec) -> Codec:
        """A dataclass, as an object. A field that has a default may be absent."""
        codecs = {name: special.get(name) or self[hint] for name, hint in _hints(model).items()}
        required = {field.name for field in fields(model) if _has_no_default(field)}

        def write(value: Any) -> dict[str, Any]:
            return {name: codec.write(getattr(value, name)) for name, codec in codecs.items()}

        def read(data: Any) -> Any:
            given = as_object(data)
            present = (name for name in codecs if name in given or name in required)
            return model(**{name: member(given, name, codecs[name].read) for name in present})

        return Codec(write, read)


def _has_no_default(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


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
