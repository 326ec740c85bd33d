"""The type of the value that a node gives, as read from `meta["val"]`."""

from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True, slots=True)
class TensorType:
    """Prints as `f32[2,8]`."""

    dtype: str
    """The short name: f32, bf16, i8, u8, bool."""
    shape: tuple[int | str, ...]
    """A symbolic size is its printed expression."""
    dim_order: tuple[int, ...] | None = None
    """None when it is the default order."""

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True, slots=True)
class TupleType:
    """Several results; an item whose type is unknown is None."""

    items: "tuple[ValueType | None, ...]"

    def __str__(self) -> str:
        items = ("?" if item is None else str(item) for item in self.items)
        return f"({', '.join(items)})"


@dataclass(frozen=True, slots=True)
class OtherType:
    """Anything but tensors and tuples: `int`, `None`, `SymInt(2*s0)`."""

    text: str

    def __str__(self) -> str:
        return self.text


ValueType: TypeAlias = TensorType | TupleType | OtherType

_SHORT_DTYPES = (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c"))


def short_dtype(name: str) -> str:
    """Turns `torch.float32` or `float32` into `f32`."""
    name = name.removeprefix("torch.")
    for long, short in _SHORT_DTYPES:
        if name.startswith(long):
            return short + name.removeprefix(long)
    return name


def with_dim_order(value_type: ValueType) -> str:
    """Prints a type together with its dim order, where that is not the default."""
    if isinstance(value_type, TensorType) and value_type.dim_order is not None:
        return f"{value_type} order {','.join(map(str, value_type.dim_order))}"
    return str(value_type)


_CHANNELS_LAST = {4: (0, 2, 3, 1), 5: (0, 2, 3, 4, 1)}


def dim_order_of(shape: tuple[int | str, ...], strides: tuple[Any, ...]) -> tuple[int, ...] | None:
    """The order of the dimensions in memory, or None for the default one."""
    if len(strides) != len(shape) or None in strides or 0 in shape:
        return None
    # The stride of a dimension of one element is arbitrary, and varies from one trace to the next.
    significant = [dim for dim, size in enumerate(shape) if size != 1 and strides[dim] != 0]
    ordered = sorted(significant, key=lambda dim: -strides[dim])
    if ordered == significant:
        return None
    channels_last = _CHANNELS_LAST.get(len(shape), ())
    if [dim for dim in channels_last if dim in significant] == ordered:
        return channels_last
    moved = dict(zip(significant, ordered, strict=True))
    return tuple(moved.get(dim, dim) for dim in range(len(shape)))
