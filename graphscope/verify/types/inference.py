"""Infers the type of an op's result from its inputs' types, on tensors that have no data."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from graphscope.capture.snapshot.value_types import SYMBOLIC, size_of, type_of
from graphscope.execute.isolation import isolated, seeded
from graphscope.execute.operators import is_custom, is_stand_in, unwrapped
from graphscope.execute.silence import native_silenced, torch_silenced
from graphscope.model import TensorType, TupleType, ValueType, short_dtype

_DTYPES = {
    short_dtype(str(dtype)): dtype for dtype in vars(torch).values() if type(dtype) is torch.dtype
}
_ORDINARY = (torch.Tensor, torch.nn.Parameter, FakeTensor)


def infer(
    node: fx.Node, types: Mapping[str, ValueType], stated: ValueType | None
) -> ValueType | None:
    """What `node` gives for inputs of these types; `stated` itself if it agrees or is all we know.

    A symbolic size stands in as its example value, so the user's shape environment is not touched.
    """
    op = unwrapped(node.target)
    vals = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
    if not isinstance(op, OpOverload) or is_stand_in(op) or not all(map(_is_ordinary, vals)):
        return stated
    hints = _hints(vals)
    try:
        with isolated(), seeded(), native_silenced() if is_custom(op) else nullcontext():
            found = torch_silenced(lambda: _call(op, node, types, hints, "meta"))
            # A few ops give other shapes on the CPU than on the meta device, which is faster.
            if stated is not None and not _agree(stated, found, hints):
                found = torch_silenced(lambda: _call(op, node, types, hints, "cpu"))
    except Exception:  # noqa: BLE001
        return stated
    if stated is not None and _agree(stated, found, hints):
        return stated
    if not hints:
        return found
    return _with_symbols(found, [stated, *types.values()], hints) or (stated and found)


def _call(
    op: OpOverload,
    node: fx.Node,
    types: Mapping[str, ValueType],
    hints: Mapping[str, Any],
    device: str,
) -> ValueType:
    def argument(value: Any) -> Any:
        if isinstance(value, fx.Node):
            known = types[value.name]
            if isinstance(known, TensorType | TupleType):
                return _empty(known, hints, device)
            value = value.meta["val"]
        if isinstance(value, SYMBOLIC):
            return _hint(value)
        if isinstance(value, torch.Tensor):
            return _empty(type_of(value), hints, device)
        return torch.device(device) if isinstance(value, torch.device) else value

    mode = FakeTensorMode(allow_fallback_kernels=False) if device == "cpu" else nullcontext()
    with mode:
        args, kwargs = fx.node.map_aggregate((node.args, node.kwargs), argument)
        if any(a.name == "device" and a.kwarg_only for a in op._schema.arguments):
            kwargs = {**kwargs, "device": torch.device(device), "pin_memory": False}
            if all(a.name != "pin_memory" for a in op._schema.arguments):
                del kwargs["pin_memory"]
        elif not any(isinstance(each, TensorType | TupleType) for each in types.values()):
            raise TypeError("with no tensor to dispatch on, the real kernel would run")
        result = op(*args, **kwargs)
    if not isinstance(result, torch.Tensor | tuple | list):
        raise TypeError("only tensors have a type to compare")
    return _without_order(type_of(result))


def _empty(known: Any, hints: Mapping[str, Any], device: str) -> Any:
    if isinstance(known, TupleType):
        return [_empty(item, hints, device) for item in known.items]
    return torch.empty(_sizes(known, hints), dtype=_DTYPES[known.dtype], device=device)


def _sizes(known: TensorType, hints: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(hints.get(size) if isinstance(size, str) else size for size in known.shape)


def _agree(stated: ValueType | None, found: ValueType | None, hints: Mapping[str, Any]) -> bool:
    if isinstance(stated, TensorType) and isinstance(found, TensorType):
        return (
            stated.dtype == found.dtype
            and len(stated.shape) == len(found.shape)
            and all(a in (None, b) for a, b in zip(_sizes(stated, hints), found.shape, strict=True))
        )
    if isinstance(stated, TupleType) and isinstance(found, TupleType):
        return len(stated.items) == len(found.items) and all(
            _agree(a, b, hints) for a, b in zip(stated.items, found.items, strict=True)
        )
    # Passes state None for a result that nothing reads.
    return not (isinstance(stated, TensorType) and isinstance(found, TupleType))


def _with_symbols(
    found: ValueType, known: list[ValueType | None], hints: Mapping[str, Any]
) -> ValueType | None:
    """`found` with the symbolic shape of a known type that has the same example sizes."""
    if isinstance(found, TensorType):
        for each in known:
            if isinstance(each, TensorType) and _sizes(each, hints) == found.shape:
                return replace(found, shape=each.shape)
    return None


def _without_order(found: Any) -> ValueType:
    if isinstance(found, TupleType):
        return TupleType(tuple(map(_without_order, found.items)))
    return replace(found, dim_order=None) if isinstance(found, TensorType) else found


def _hints(vals: Any) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    for val in vals:
        if isinstance(val, tuple | list):
            hints |= _hints(val)
        for size in val.shape if isinstance(val, torch.Tensor) else (val,):
            if isinstance(size, torch.SymInt) and isinstance(text := size_of(size), str):
                hints[text] = size.node.hint
    return hints


def _hint(symbol: Any) -> Any:
    if symbol.node.hint is None:
        raise TypeError("the value depends on data")
    return symbol.node.hint


def _is_ordinary(val: Any) -> bool:
    """Subclasses, sparse layouts and other devices have type rules of their own."""
    return not isinstance(val, torch.Tensor) or (
        type(val) in _ORDINARY and val.layout == torch.strided and val.device.type == "cpu"
    )
