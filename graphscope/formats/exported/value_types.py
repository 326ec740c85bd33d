"""Reads the types of a saved graph's values."""

import math
import re
from typing import Any

from graphscope.formats.codecs import INTEGER, STRING, as_array, as_object, member, union
from graphscope.formats.exported.symbols import printed_expression
from graphscope.model import OtherType, TensorType, ValueType, dim_order_of, short_dtype

# ExecuTorch's copy of the schema numbers the newer dtypes from 14, and torch's own from 28.
_DTYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32",
    8: "float64", 9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16",
    14: "uint16", 15: "float8_e5m2", 16: "float8_e4m3fn",
    28: "uint16", 29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz",
    32: "float8_e5m2fnuz", 33: "float8_e8m0fnu", 34: "uint32", 35: "uint64",
}  # fmt: skip
_SYMBOLIC = {
    "sym_int_values": ("SymInt", "int"),
    "sym_bool_values": ("SymBool", "bool"),
    "sym_float_values": ("SymFloat", "float"),
}


def dtype_name(number: Any) -> str:
    name = _DTYPES.get(INTEGER.read(number))
    return f"torch.{name}" if name else f"unknown dtype {number}"


def types_in(graph: dict[str, Any]) -> dict[str, ValueType]:
    """By the name of the value."""
    tensors = member(graph, "tensor_values", as_object)
    types: dict[str, ValueType] = {name: member(tensors, name, _tensor) for name in tensors}
    for table, (symbolic, constant) in _SYMBOLIC.items():
        for name, value in as_object(graph.get(table, {})).items():
            kind, content = union(value)
            text = f"{symbolic}({_expression(content)})" if kind == "as_expr" else constant
            types[name] = OtherType(text)
    return types


def byte_size(tensor: TensorType) -> int | None:
    """None for a symbolic size, an unknown dtype, or a size that no tensor can have."""
    dtype = re.fullmatch(r"(?:bf|[fiuc])(?P<bits>\d+)\w*|bool", tensor.dtype)
    sizes = [size for size in tensor.shape if isinstance(size, int) and 0 <= size < 2**63]
    if dtype is None or len(sizes) != len(tensor.shape) or len(sizes) > 64:
        return None
    bits = 8 if tensor.dtype == "bool" else int(dtype["bits"])
    size = math.prod(sizes) * bits // 8
    return size if size < 2**63 else None


def _tensor(data: Any) -> TensorType:
    shape = tuple(map(_size, member(data, "sizes", as_array)))
    strides = tuple(map(_example, member(data, "strides", as_array)))
    dtype = member(data, "dtype", dtype_name)
    return TensorType(
        short_dtype(dtype) if dtype.startswith("torch.") else dtype,
        shape,
        dim_order_of(shape, strides),
    )


def _size(data: Any) -> int | str:
    kind, content = union(data)
    size: int | str = _expression(content) if kind == "as_expr" else INTEGER.read(content)
    return size


def _example(data: Any) -> int | None:
    """A stride as it was for the example inputs, if that is known."""
    kind, content = union(data)
    if kind == "as_expr":
        hint = as_object(content).get("hint")
        if hint is None:
            return None
        _, content = union(hint)
    return content if type(content) is int else None


def _expression(data: Any) -> str:
    return printed_expression(member(data, "expr_str", STRING.read))
