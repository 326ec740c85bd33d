"""Infers the type of an op's result from its inputs' types, on tensors that have no data."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from graphscope.capture.snapshot.value_types import SYMBOLIC, size_of, type_of
from graphscope.execute.isolation import isolated, without_torch_warnings
from graphscope.execute.job import current_job
from graphscope.execute.jobs import deadlines
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.operators import is_foreign, lacks_reference_kernel, unwrapped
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
    vals = [near.meta.get("val") for near in (node, *node.all_input_nodes)]
    is_trusted = isinstance(op, OpOverload) and not lacks_reference_kernel(op)
    if not is_trusted or not all(map(_is_ordinary, vals)):
        return stated
    hints = _hints(vals)

    def find_type() -> ValueType:
        found = _call(op, node, types, hints, "meta")
        if stated is None or _agree(stated, found, hints):
            return found
        # A few ops give other shapes on the CPU than on the meta device, which is faster.
        return _call(op, node, types, hints, "cpu")

    try:
        found = _safely(op, find_type)
    except Exception:  # noqa: BLE001 - an op may raise anything
        return stated
    if stated is not None and _agree(stated, found, hints):
        return stated
    if not hints:
        return found
    if (symbolic := _with_symbols(found, [stated, *types.values()], hints)) is not None:
        return symbolic
    # Its example sizes are of use only to show that the stated type is wrong.
    return None if stated is None else found


def _safely(op: OpOverload, work: Callable[[], ValueType]) -> ValueType:
    """torch's own ops neither compute nor draw on the meta device. Another's may do anything."""

    def call_in_job() -> ValueType:
        found: ValueType = current_job.get().call(op, work)
        return found

    if is_foreign(op):
        return run_job(call_in_job, time_limit=deadlines.SPARE)
    with isolated():
        return without_torch_warnings(work)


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

    keywords = {parameter.name for parameter in op._schema.arguments if parameter.kwarg_only}
    reads_tensor = any(isinstance(known, TensorType | TupleType) for known in types.values())
    if "device" not in keywords and not reads_tensor:
        raise TypeError("with no tensor to dispatch on, the real kernel would run")
    mode = FakeTensorMode(allow_fallback_kernels=False) if device == "cpu" else nullcontext()
    with mode:
        args = fx.node.map_aggregate(node.args, argument)
        kwargs = dict(fx.node.map_aggregate(node.kwargs, argument))
        if "device" in keywords:
            kwargs["device"] = torch.device(device)
        if {"device", "pin_memory"} <= keywords:
            kwargs["pin_memory"] = False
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
        if stated.dtype != found.dtype or len(stated.shape) != len(found.shape):
            return False
        sizes = zip(_sizes(stated, hints), found.shape, strict=True)
        return all(size is None or size == actual for size, actual in sizes)
    if isinstance(stated, TupleType) and isinstance(found, TupleType):
        if len(stated.items) != len(found.items):
            return False
        items = zip(stated.items, found.items, strict=True)
        return all(_agree(stated_item, found_item, hints) for stated_item, found_item in items)
    # Passes state None for a result that nothing reads.
    return not (isinstance(stated, TensorType) and isinstance(found, TupleType))


def _with_symbols(
    found: ValueType, known: list[ValueType | None], hints: Mapping[str, Any]
) -> ValueType | None:
    """`found` with the symbolic shape of a known type that has the same example sizes."""
    if isinstance(found, TensorType):
        for other in known:
            if isinstance(other, TensorType) and _sizes(other, hints) == found.shape:
                return replace(found, shape=other.shape)
    return None


def _without_order(found: Any) -> ValueType:
    if isinstance(found, TupleType):
        return TupleType(tuple(map(_without_order, found.items)))
    return replace(found, dim_order=None) if isinstance(found, TensorType) else found


def _hints(vals: Any) -> dict[str, Any]:
    """The example value of each symbolic size in `vals`, by its text."""
    hints: dict[str, Any] = {}
    for val in vals:
        if isinstance(val, tuple | list):
            hints |= _hints(val)
        elif isinstance(val, torch.Tensor):
            hints |= _hints(val.shape)
        elif isinstance(val, torch.SymInt):
            text = size_of(val)
            if isinstance(text, str):
                hints[text] = val.node.hint
    return hints


def _hint(symbol: Any) -> Any:
    if symbol.node.hint is None:
        raise TypeError("the value depends on data")
    return symbol.node.hint


def _is_ordinary(val: Any) -> bool:
    """Subclasses, sparse layouts and other devices have type rules of their own."""
    if not isinstance(val, torch.Tensor):
        return True
    return type(val) in _ORDINARY and val.layout == torch.strided and val.device.type == "cpu"
