"""Turns a saved argument into the plain data that a snapshot of the live one holds."""

from collections.abc import Callable
from typing import Any

from graphscope.formats import limits
from graphscope.formats.codecs import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    STRING,
    as_array,
    as_object,
    member,
    union,
)
from graphscope.formats.errors import quoted
from graphscope.formats.exported.operators import describe
from graphscope.formats.exported.value_types import dtype_name
from graphscope.model import FrozenDict, Plain, Ref, Text

_LAYOUTS = {
    1: "sparse_coo", 2: "sparse_csr", 3: "sparse_csc", 4: "sparse_bsr", 5: "sparse_bsc",
    6: "_mkldnn", 7: "strided",
}  # fmt: skip
_MEMORY_FORMATS = {
    1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format",
}  # fmt: skip


def argument(data: Any) -> Plain:
    """A kind of argument that a later torch adds is shown as it was saved."""
    kind, content = union(data)
    read = _KINDS.get(kind)
    return read(content) if read else Text(f"{kind} {quoted(content)}")


def plain_json(data: Any, depth: int = 1) -> Plain:
    """JSON that a user or a backend attached."""
    limits.NESTING.check(depth + 1)
    if isinstance(data, list):
        return tuple(plain_json(item, depth + 1) for item in data)
    if isinstance(data, dict):
        return FrozenDict({key: plain_json(item, depth + 1) for key, item in data.items()})
    value: Plain = data
    return value


def _reference(data: Any) -> Ref:
    return Ref(data if type(data) is str else member(data, "name", STRING.read))


def _list_of(read: Callable[[Any], Plain]) -> Callable[[Any], Plain]:
    return lambda data: tuple(map(read, as_array(data)))


def _constant(names: dict[int, str]) -> Callable[[Any], Plain]:
    def read(number: Any) -> Plain:
        name = names.get(INTEGER.read(number))
        return Text(f"torch.{name}" if name else f"unknown constant {number}")

    return read


def _device(data: Any) -> Plain:
    kind, index = member(data, "type", STRING.read), data.get("index")
    return Text(kind if index is None else f"{kind}:{INTEGER.read(index)}")


def _complex(data: Any) -> Plain:
    return Text(complex(member(data, "real", NUMBER.read), member(data, "imag", NUMBER.read)))


def _mapping(data: Any) -> Plain:
    return FrozenDict({key: argument(item) for key, item in as_object(data).items()})


_KINDS: dict[str, Callable[[Any], Plain]] = {
    "as_none": lambda _: None,
    "as_name": _reference,
    "as_tensor": _reference,
    "as_custom_obj": _reference,
    "as_tensors": _list_of(_reference),
    "as_nested_tensors": _list_of(_list_of(_reference)),
    "as_int": INTEGER.read,
    "as_ints": _list_of(INTEGER.read),
    "as_int_lists": _list_of(_list_of(INTEGER.read)),
    "as_float": NUMBER.read,
    "as_floats": _list_of(NUMBER.read),
    "as_float_lists": _list_of(_list_of(NUMBER.read)),
    "as_bool": BOOLEAN.read,
    "as_bools": _list_of(BOOLEAN.read),
    "as_string": STRING.read,
    "as_strings": _list_of(STRING.read),
    "as_complex": _complex,
    "as_scalar_type": lambda number: Text(dtype_name(number)),
    "as_layout": _constant(_LAYOUTS),
    "as_memory_format": _constant(_MEMORY_FORMATS),
    "as_device": _device,
    "as_operator": lambda target: Text(describe(STRING.read(target), ())[0]),
    "as_string_to_argument": _mapping,
    # Each of these wraps a choice between a name and a literal.
    **dict.fromkeys(("as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor"), argument),
    **dict.fromkeys(
        ("as_sym_ints", "as_sym_bools", "as_sym_floats", "as_optional_tensors"), _list_of(argument)
    ),
}
