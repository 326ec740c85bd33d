"""Reads the methods of a `.pte`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

from graphscope.formats import limits
from graphscope.formats.errors import DamagedError, expected, quoted, reading
from graphscope.formats.flatbuffer import FlatTable
from graphscope.formats.pte import fields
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

# The kinds of a value, from the union KernelTypes. Each of their tables has one field.
_NULL, _INT, _BOOL, _DOUBLE, _TENSOR, _STRING = range(1, 7)
_INT_LIST, _DOUBLE_LIST, _BOOL_LIST, _TENSOR_LIST, _OPTIONAL_TENSOR_LIST = range(7, 12)
_LISTS_OF_VALUES = {_INT_LIST: "q", _TENSOR_LIST: "i", _OPTIONAL_TENSOR_LIST: "i"}
"""Their items are the numbers of other values, of this type as `struct` names it."""

# The kinds of an instruction, from the union InstructionArguments.
_KERNEL_CALL, _DELEGATE_CALL, _MOVE_CALL, _JUMP_FALSE_CALL, _FREE_CALL = range(1, 6)


class Allocation(NamedTuple):
    arena: int
    offset: int


class Slot(NamedTuple):
    """Some bytes of an arena."""

    place: Allocation
    size: int


@dataclass(frozen=True, slots=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    """Of a dynamic tensor, the upper bounds."""
    dim_order: tuple[int, ...]
    bytes: int
    dynamic: bool
    place: Allocation | None
    """None unless it was planned."""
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
    scratch: tuple[Slot, ...] = ()
    """What was planned for a delegate to work in, from ExecuTorch 1.6 on."""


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
            if isinstance(value, ValueList):
                yield from (listed for listed in value.items if listed >= 0)
            elif number >= 0:
                yield number


def read_methods(program: FlatTable) -> tuple[PteMethod, ...]:
    limits.PTE_METHODS.check(program.count(fields.Program.EXECUTION_PLAN))
    plans = list(program.tables(fields.Program.EXECUTION_PLAN))
    limits.PTE_VALUES.check(sum(plan.count(fields.ExecutionPlan.VALUES) for plan in plans))
    chains = map(_chain, plans)
    limits.PTE_INSTRUCTIONS.check(sum(chain.count(fields.Chain.INSTRUCTIONS) for chain in chains))
    methods: dict[str, PteMethod] = {}
    for plan in plans:
        name = plan.text(fields.ExecutionPlan.NAME)
        with reading(f"method {quoted(name)}"):
            if not name or name in methods:
                raise DamagedError("a method needs a name of its own")
            methods[name] = _method(name, plan)
    if not methods:
        raise DamagedError("it has no method")
    limits.PTE_ARGUMENTS.check(sum(map(_argument_count, methods.values())))
    return tuple(methods.values())


def item(items: Sequence[T], number: int, noun: str) -> T:
    """The item that a file names by its number."""
    if not 0 <= number < len(items):
        raise DamagedError(f"there is no {noun} {number} among its {len(items)}")
    return items[number]


def short_dtype_of(scalar_type: int) -> str | None:
    if scalar_type not in _DTYPES:
        return None
    dtype, _ = _DTYPES[scalar_type]
    return dtype


def _chain(plan: FlatTable) -> FlatTable:
    count = plan.count(fields.ExecutionPlan.CHAINS)
    if count != 1:
        raise expected("one chain of instructions in a method", count)
    return next(plan.tables(fields.ExecutionPlan.CHAINS))


def _method(name: str, plan: FlatTable) -> PteMethod:
    arenas = plan.numbers(fields.ExecutionPlan.NON_CONST_BUFFER_SIZES, "q")
    if min(arenas[1:], default=0) < 0:
        raise expected("the sizes of arenas", arenas)
    limits.PTE_ARENAS.check(len(arenas))
    value_count = plan.count(fields.ExecutionPlan.VALUES)
    values = tuple(
        _value(table, value_count, arenas) for table in plan.tables(fields.ExecutionPlan.VALUES)
    )
    operators = [_operator(table) for table in plan.tables(fields.ExecutionPlan.OPERATORS)]
    limits.PTE_NAME.check(max(map(len, (name, *operators))))
    delegates = tuple(map(_delegate, plan.tables(fields.ExecutionPlan.DELEGATES)))
    instructions = _chain(plan).tables(fields.Chain.INSTRUCTIONS)
    calls = tuple(_call(table, operators, delegates, arenas) for table in instructions)
    inputs = plan.numbers(fields.ExecutionPlan.INPUTS, "i")
    outputs = plan.numbers(fields.ExecutionPlan.OUTPUTS, "i")
    method = PteMethod(name, values, inputs, outputs, calls, delegates, arenas)
    for number in _values_named(method):
        item(values, number, "value")
    for call in calls:
        if call.kind == JUMP:
            item(range(len(calls) + 1), call.index, "instruction")
    return method


def _operator(table: FlatTable) -> str:
    name = table.text(fields.Operator.NAME)
    overload = table.text(fields.Operator.OVERLOAD)
    return f"{name}.{overload}" if overload else name


def _values_named(method: PteMethod) -> Iterator[int]:
    yield from method.inputs
    yield from method.outputs
    for call in method.calls:
        yield from call.args


def _argument_count(method: PteMethod) -> int:
    """Many instructions may name one long list."""
    lengths = [_length(value) for value in method.values]
    return sum(lengths[number] for number in _values_named(method))


def _length(value: Value) -> int:
    if isinstance(value, ValueList):
        return 1 + len(value.items)
    if isinstance(value, tuple | str):
        return 1 + len(value)
    return 1


def _value(union: FlatTable, value_count: int, arenas: Sequence[int]) -> Value:
    kind = union.number(fields.Union.KIND, "B")
    table = union.table(fields.Union.CONTENT)
    if kind == _NULL:
        return None
    if table is None:
        raise DamagedError("a value has no content")
    if kind == _INT:
        return int(table.number(0, "q"))
    if kind == _BOOL:
        return bool(table.number(0, "?"))
    if kind == _DOUBLE:
        return float(table.number(0, "d"))
    if kind == _TENSOR:
        return _tensor(table, arenas)
    if kind == _STRING:
        return table.text(0)
    if kind == _DOUBLE_LIST:
        return table.numbers(0, "d")
    if kind == _BOOL_LIST:
        return table.numbers(0, "?")
    if kind not in _LISTS_OF_VALUES:
        raise expected("a kind of value", kind)
    numbers = table.numbers(0, _LISTS_OF_VALUES[kind])
    for number in numbers:
        is_none = number == -1 and kind == _OPTIONAL_TENSOR_LIST
        if not is_none:
            item(range(value_count), number, "value")
    return ValueList(numbers)


def _tensor(table: FlatTable, arenas: Sequence[int]) -> Tensor:
    scalar_type = table.number(fields.Tensor.SCALAR_TYPE, "b")
    if scalar_type not in _DTYPES:
        raise expected("a tensor's dtype", scalar_type)
    dtype, element_size = _DTYPES[scalar_type]
    limits.PTE_RANK.check(table.length(fields.Tensor.SIZES))
    limits.PTE_RANK.check(table.length(fields.Tensor.DIM_ORDER))
    shape = table.numbers(fields.Tensor.SIZES, "i")
    size = math.prod(shape) * element_size
    if min(shape, default=0) < 0 or size >= 2**63:
        raise expected("a tensor's shape", shape)
    allocation = table.table(fields.Tensor.ALLOCATION_INFO)
    extra = table.table(fields.Tensor.EXTRA_TENSOR_INFO)
    info = fields.ExtraTensorInfo
    return Tensor(
        dtype,
        shape,
        table.numbers(fields.Tensor.DIM_ORDER, "B"),
        size,
        dynamic=bool(table.number(fields.Tensor.SHAPE_DYNAMISM, "b")),
        place=_allocation(allocation, size, arenas) if allocation else None,
        data=table.number(fields.Tensor.DATA_BUFFER_IDX, "I"),
        mutable_segment=extra.number(info.MUTABLE_DATA_SEGMENTS_IDX, "Q") if extra else 0,
        name=extra.text(info.FULLY_QUALIFIED_NAME) if extra else "",
        external=extra is not None and extra.number(info.LOCATION, "b") != 0,
    )


def _allocation(table: FlatTable, size: int, arenas: Sequence[int]) -> Allocation:
    arena = table.number(fields.AllocationDetails.MEMORY_ID, "I")
    low = table.number(fields.AllocationDetails.OFFSET_LOW, "I")
    high = table.number(fields.AllocationDetails.OFFSET_HIGH, "I")
    offset = low + (high << 32)
    if not 0 < arena < len(arenas) or offset + size > arenas[arena]:
        raise DamagedError(f"a tensor of {size:,} bytes at {offset:,} is outside arena {arena}")
    return Allocation(arena, offset)


def _delegate(table: FlatTable) -> PteDelegate:
    data = table.table(fields.BackendDelegate.PROCESSED)
    if data is None:
        raise DamagedError("a delegate has no data")
    backend = table.text(fields.BackendDelegate.ID)
    limits.PTE_NAME.check(len(backend))
    return PteDelegate(
        backend,
        inline=data.number(fields.BackendDelegateDataReference.LOCATION, "b") == 0,
        data=data.number(fields.BackendDelegateDataReference.INDEX, "I"),
        compile_specs=tuple(map(_compile_spec, table.tables(fields.BackendDelegate.COMPILE_SPECS))),
    )


def _compile_spec(table: FlatTable) -> tuple[str, str]:
    value = table.content(fields.CompileSpec.VALUE)
    return table.text(fields.CompileSpec.KEY), shortened(spec_text(value))


def _scratch(table: FlatTable, arenas: Sequence[int]) -> Slot:
    allocation = table.table(fields.DelegateScratch.ALLOCATION)
    if allocation is None:
        raise DamagedError("a delegate's scratch has no place")
    size = table.number(fields.DelegateScratch.SIZE, "Q")
    return Slot(_allocation(allocation, size, arenas), size)


def _call(
    union: FlatTable,
    operators: Sequence[str],
    delegates: Sequence[PteDelegate],
    arenas: Sequence[int],
) -> Call:
    kind = union.number(fields.Union.KIND, "B")
    table = union.table(fields.Union.CONTENT)
    if table is None or not _KERNEL_CALL <= kind <= _FREE_CALL:
        raise expected("a kind of instruction", kind)
    # The first field of each is a number: of an operator, of a delegate or of a value.
    number = table.number(0, "i")
    if kind == _KERNEL_CALL:
        return Call(KERNEL, table.numbers(1, "i"), item(operators, number, "operator"))
    if kind == _DELEGATE_CALL:
        item(delegates, number, "delegate")
        buffers = table.tables(fields.DelegateCall.SCRATCH)
        scratch = tuple(_scratch(buffer, arenas) for buffer in buffers)
        return Call(DELEGATE, table.numbers(1, "i"), index=number, scratch=scratch)
    if kind == _MOVE_CALL:
        return Call(MOVE, (number, table.number(1, "i")))
    if kind == _JUMP_FALSE_CALL:
        return Call(JUMP, (number,), index=table.number(1, "i"))
    return Call(FREE, (number,))
