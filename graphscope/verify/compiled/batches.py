"""Gives a batch of `data=` to a frame, as a call of its function would."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, TypeAlias

import torch
from torch import nn
from torch.utils import _pytree as pytree

from graphscope.capture.frontends.frames import wrapped_by
from graphscope.execute.copies import identical
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, described
from graphscope.verify.compiled.eager import EagerFrame

_Leaves: TypeAlias = Mapping[Any, Any]
"""Of a call's arguments, each by the parameter, the keys and the indices that lead to it."""

_LITERALS = (int, float, complex, str, bytes, torch.dtype, torch.device)


def placed(batch: Inputs, frame: EagerFrame, inputs: Sequence[Any]) -> dict[int, torch.Tensor]:
    """Its tensors, by their positions among the graph's `inputs`. Raises UnrunnableError."""
    signature = _signature(frame)
    example = _leaves(signature, frame.args, frame.kwargs, with_defaults=True)
    for args, kwargs in _readings(batch, frame):
        given = _leaves(signature, args, kwargs)
        if given and _tensor_paths(given) == _tensor_paths(example):
            return _by_position(_stand_ins(given, example), inputs)
    raise UnrunnableError(not_taken(batch))


def not_taken(batch: Inputs) -> str:
    return f"no compiled graph takes ({described(batch)})"


def _readings(
    batch: Inputs, frame: EagerFrame
) -> Iterator[tuple[Sequence[Any], Mapping[str, Any]]]:
    """The calls that a batch may stand for. It leaves out `self`, and a dict may come bare."""
    is_owner = bool(frame.args) and not any(map(torch.is_tensor, pytree.tree_leaves(frame.args[0])))
    prefixes = ([], frame.args[:1]) if is_owner else ([],)
    for prefix in prefixes:
        yield [*prefix, *batch.args], batch.kwargs
    if not batch.args:
        for prefix in prefixes:
            yield [*prefix, batch.kwargs], {}


def _signature(frame: EagerFrame) -> inspect.Signature:
    """A wrapper takes `*args` and `**kwargs`, so the names are those of what it wraps."""
    wrapped = wrapped_by(frame.code, frame.locals)
    if wrapped is not None:
        with suppress(TypeError, ValueError):
            function = wrapped.forward if isinstance(wrapped, nn.Module) else wrapped
            signature = inspect.signature(function)
            signature.bind(*frame.args, **frame.kwargs)
            return signature
    return inspect.signature(FunctionType(frame.code, frame.globals, closure=frame.closure))


def _leaves(
    signature: inspect.Signature,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    with_defaults: bool = False,
) -> _Leaves:
    """Empty if the function takes no such call, or if a container has no names for its contents."""
    try:
        bound = signature.bind_partial(*args, **kwargs)
        if with_defaults:
            bound.apply_defaults()
        leaves, _ = pytree.tree_flatten_with_path(dict(bound.arguments))
        return dict(leaves)
    except (TypeError, ValueError):
        return {}


def _tensor_paths(leaves: _Leaves) -> set[Any]:
    return {path for path, value in leaves.items() if torch.is_tensor(value)}


def _stand_ins(given: _Leaves, example: _Leaves) -> dict[int, torch.Tensor]:
    """By the addresses of the example's tensors. A batch may leave out the other arguments."""
    found: dict[int, torch.Tensor] = {}
    for path, value in given.items():
        if not torch.is_tensor(value):
            if path not in example or not _is_same(value, example[path]):
                raise UnrunnableError("an argument that is no tensor is not the compiled call's")
        elif not identical(found.setdefault(id(example[path]), value), value):
            raise UnrunnableError("it has two tensors where the compiled call had one twice")
    return found


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, _LITERALS) and type(first) is type(second):
        return bool(first == second)
    return first is second


def _by_position(
    stand_ins: Mapping[int, torch.Tensor], inputs: Sequence[Any]
) -> dict[int, torch.Tensor]:
    found = {n: stand_ins[id(value)] for n, value in enumerate(inputs) if id(value) in stand_ins}
    if not found:
        raise UnrunnableError("no compiled graph reads its tensors")
    return found
