"""Reads the methods of a `.pte`. The fields' numbers are those of ExecuTorch's `program.fbs`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from graphscope.formats import limits
from graphscope.formats.errors import DamagedError, expected, quoted, reading
from graphscope.formats.flatbuffer import FlatTable
from graphscope.model import spec_text
from graphscope.model.pte import DELEGATE, FREE, JUMP, KERNEL, MOVE
from graphscope.model.text import shortened

T = TypeVar("T")

# By ExecuTorch's ScalarType: the short name, and the bytes of one element.
_DTYPES = {
    0: ("u8", 1), 1: ("i8", 1), 2: ("i16", 2), 3: ("i32", 4), 4: ("i64", 8), 5: ("f16", 2),
    6: ("f32", 4), 7: ("f64", 8), 8: ("c32", 4), 9: ("c64", 8), 10: ("c128", 16), 11: ("bool", 1),
    12: ("qint8", 1), 13: ("quint8", 1), 14: ("qint32", 4), 15: ("bf16", 2), 16: ("quint4x2", 1),
    17: ("quint2x4", 1), 22: ("bits16", 2), 23: ("f8_e5m2", 1), 24: ("f8_e4m3fn", 1),
    25: ("f8_e5m2fnuz", 1), 26: ("f8_e4m3fnuz", 1), 27: ("u16", 2), 28: ("u32", 4), 29: ("u64", 8),
}  # fmt: skip
_NUMBERS = {2: "q", 3: "?", 4: "d"}
_NUMBER_LISTS = {8: "d", 9: "?"}
_VALUE_LISTS = {7: "q", 10: "i", 11: "i"}
_NULL, _TENSOR, _STRING, _OPTIONAL_TENSORS = 1, 5, 6, 11


@dataclass(frozen=True, slots=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    """Of a dynamic tensor, the upper bounds."""
    dim_order: tuple[int, ...]
    bytes: int
    dynamic: bool
    place: tuple[int, int] | None
    """Its arena and its offset there, if it was planned."""
    data: int
    """Which constant it is, or with a place, which initial value it has. 0 for none."""
    mutable_segment: int
    name: str
    external: bool
    """Its data is in a `.ptd`, under its name."""


@dataclass(frozen=True, slots=True)
class ValueList:
    items: tuple[int, ...]
    """The numbers of other values; -1 for None."""


Value: TypeAlias = Tensor | ValueList | bool | int | float | str | tuple[float, ...] | None


@dataclass(frozen=True, slots=True)
class Call:
    """One instruction."""

    kind: str
    args: tuple[int, ...]
    """The numbers of values. A kernel's last is its result; a delegate's last few are."""
    operator: str = ""
    index: int = 0
    """Which delegate it calls, or where it jumps to if its argument is false."""


@dataclass(frozen=True, slots=True)
class PteDelegate:
    backend: str
    inline: bool
    data: int
    """The number of its segment, or of its inline data."""
    compile_specs: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class PteMethod:
    name: str
    values: tuple[Value, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    calls: tuple[Call, ...]
    delegates: tuple[PteDelegate, ...]
    arenas: tuple[int, ...]
    """Their sizes, by id. There is no arena 0."""

    def spread(self, numbers: Sequence[int]) -> Iterator[int]:
        """The values, with the items of a list in its place."""
        for number in numbers:
            value = self.values[number]
            items = value.items if isinstance(value, ValueList) else (number,)
            yield from (item for item in items if item >= 0)


def read_methods(program: FlatTable) -> tuple[PteMethod, ...]:
    limits.PTE_METHODS.check(program.count(1))
    plans = list(program.tables(1))
    limits.PTE_VALUES.check(sum(plan.count(2) for plan in plans))
    limits.PTE_INSTRUCTIONS.check(sum(_chain(plan).count(2) for plan in plans))
    methods: dict[str, PteMethod] = {}
    for plan in plans:
        with reading(f"method {quoted(name := plan.text(0))}"):
            if not name or name in methods:
                raise DamagedError("a method needs a name of its own")
            methods[name] = _method(name, plan)
    if not methods:
        raise DamagedError("it has no method")
    limits.PTE_ARGUMENTS.check(sum(map(_argument_count, methods.values())))
    return tuple(methods.values())


def item(items: Sequence[T], number: int, noun: str) -> T:
    if not 0 <= number < len(items):
        raise DamagedError(f"there is no {noun} {number} among its {len(items)}")
    return items[number]


def _chain(plan: FlatTable) -> FlatTable:
    if plan.count(5) != 1:
        raise expected("one chain of instructions in a method", plan.count(5))
    return next(plan.tables(5))


def _method(name: str, plan: FlatTable) -> PteMethod:
    arenas, chain = plan.numbers(8, "q"), _chain(plan)
    if min(arenas[1:], default=0) < 0:
        raise expected("the sizes of arenas", arenas)
    limits.PTE_ARENAS.check(len(arenas))
    count = plan.count(2)
    values = tuple(_value(table, count, arenas) for table in plan.tables(2))
    operators = [".".join(filter(None, (op.text(0), op.text(1)))) for op in plan.tables(6)]
    limits.PTE_NAME.check(max(map(len, (name, *operators))))
    delegates = tuple(map(_delegate, plan.tables(7)))
    calls = tuple(_call(table, operators, delegates) for table in chain.tables(2))
    inputs, outputs = plan.numbers(3, "i"), plan.numbers(4, "i")
    for numbers in (inputs, outputs, *(call.args for call in calls)):
        for number in numbers:
            item(values, number, "value")
    for call in calls:
        if call.kind == JUMP:
            item(range(len(calls) + 1), call.index, "instruction")
    return PteMethod(name, values, inputs, outputs, calls, delegates, arenas)


def _argument_count(method: PteMethod) -> int:
    """Many instructions may name one long list."""
    lengths = [_length(value) for value in method.values]
    named = (*(call.args for call in method.calls), method.inputs, method.outputs)
    return sum(lengths[number] for numbers in named for number in numbers)


def _length(value: Value) -> int:
    items = value.items if isinstance(value, ValueList) else value
    return 1 + (len(items) if isinstance(items, tuple | str) else 0)


def _value(holder: FlatTable, count: int, arenas: Sequence[int]) -> Value:
    kind, table = holder.number(0, "B"), holder.table(1)
    if kind == _NULL:
        return None
    if table is None:
        raise DamagedError("a value has no content")
    if kind in _NUMBERS:
        number: float = table.number(0, _NUMBERS[kind], {3: False, 4: 0.0}.get(kind, 0))
        return number
    if kind == _TENSOR:
        return _tensor(table, arenas)
    if kind == _STRING:
        return table.text(0)
    if kind in _NUMBER_LISTS:
        return table.numbers(0, _NUMBER_LISTS[kind])
    if kind not in _VALUE_LISTS:
        raise expected("a kind of value", kind)
    items = table.numbers(0, _VALUE_LISTS[kind])
    for each in items:
        if each != -1 or kind != _OPTIONAL_TENSORS:
            item(range(count), each, "value")
    return ValueList(items)


def _tensor(table: FlatTable, arenas: Sequence[int]) -> Tensor:
    if (scalar_type := table.number(0, "b")) not in _DTYPES:
        raise expected("a tensor's dtype", scalar_type)
    limits.PTE_RANK.check(max(table.span(2)[1], table.span(3)[1]))
    if min(shape := table.numbers(2, "i"), default=0) < 0:
        raise expected("a tensor's shape", shape)
    dtype, width = _DTYPES[scalar_type]
    size, place = math.prod(shape) * width, None
    if size >= 2**63:
        raise expected("a tensor's shape", shape)
    if planned := table.table(6):
        arena, low, high = (planned.number(field, "I") for field in range(3))
        place = arena, (offset := low + (high << 32))
        if not 0 < arena < len(arenas) or offset + size > arenas[arena]:
            raise DamagedError(f"a tensor of {size:,} bytes at {offset:,} is outside arena {arena}")
    extra = table.table(9)
    return Tensor(
        dtype,
        shape,
        table.numbers(3, "B"),
        size,
        dynamic=bool(table.number(8, "b")),
        place=place,
        data=table.number(5, "I"),
        mutable_segment=extra.number(0, "Q") if extra else 0,
        name=extra.text(1) if extra else "",
        external=bool(extra and extra.number(2, "b")),
    )


def _delegate(table: FlatTable) -> PteDelegate:
    if (data := table.table(1)) is None:
        raise DamagedError("a delegate has no data")
    specs = tuple((each.text(0), shortened(spec_text(each.content(1)))) for each in table.tables(2))
    limits.PTE_NAME.check(len(backend := table.text(0)))
    return PteDelegate(backend, not data.number(0, "b"), data.number(1, "I"), specs)


def _call(holder: FlatTable, operators: Sequence[str], delegates: Sequence[PteDelegate]) -> Call:
    kind, table = holder.number(0, "B"), holder.table(1)
    if table is None or not 1 <= kind <= 5:
        raise expected("a kind of instruction", kind)
    first = table.number(0, "i")
    if kind == 1:
        return Call(KERNEL, table.numbers(1, "i"), item(operators, first, "operator"))
    if kind == 2:
        item(delegates, first, "delegate")
        return Call(DELEGATE, table.numbers(1, "i"), index=first)
    if kind == 3:
        return Call(MOVE, (first, table.number(1, "i")))
    return Call(JUMP, (first,), index=table.number(1, "i")) if kind == 4 else Call(FREE, (first,))
