"""Modes under which a function's ops, those of its backward too, compute a little differently."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import torch
from torch._ops import OpOverload
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute.copies import identical, storage_of
from graphscope.execute.randomness import random_state

aten = torch.ops.aten
_ALLOCATIONS = (
    aten.empty,
    aten.empty_like,
    aten.empty_strided,
    aten.empty_permuted,
    aten.new_empty,
)
_FLOAT32_STEPS = 8
"""By how many of its last places a result is moved. In half precision it is one."""


class Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self,
        op: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return self.call(op, args, kwargs or {})

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class Widened(Mode):  # type: ignore[no-untyped-call]
    """Computes in float64, whatever a function casts to."""

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not _gives_new_tensors(op):
            return op(*args, **kwargs)
        return _wide(op(*_wide(args), **_wide(kwargs)))


class Shaken(Mode):  # type: ignore[no-untyped-call]
    """Moves each element that an op has rounded, and spoils memory that nothing has set.

    Exact elements stay, so that a maximum still equals the element that it was taken from.
    """

    def __init__(self, seed: int, sign: int) -> None:
        """With both signs, one of two runs pushes a value over an edge that it is near."""
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)
        self._sign = sign

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = op(*args, **kwargs)
        if getattr(op, "overloadpacket", None) in _ALLOCATIONS:
            return result.fill_(torch.nan if result.is_floating_point() else 1)
        if _gives_new_tensors(op):
            with suppress(RuntimeError):  # Not every op takes doubles.
                exact = op(*_wide(args), **_wide(kwargs))
                read = max((tensor.numel() for tensor in _tensors(args)), default=0)
                for rounded, wide in zip(_tensors(result), _tensors(exact), strict=False):
                    self._shake(rounded, wide, read)
        return result

    def _shake(self, rounded: torch.Tensor, exact: torch.Tensor, read: int) -> None:
        """`read` is the number of elements of the op's largest operand."""
        if not rounded.is_floating_point():
            return
        error = (exact - rounded).abs().nan_to_num(0.0, 0.0, 0.0)
        if not error.any():
            return
        # A kernel may add up a long sum in another order. It does so in float32 at least.
        terms = read / rounded.numel()
        steps = max(_FLOAT32_STEPS, math.sqrt(terms)) if rounded.itemsize > 2 else 1
        reach = steps * (error + torch.finfo(rounded.dtype).eps * exact.abs())
        draw = torch.rand(rounded.shape, generator=self._generator) * 2 - 1
        rounded.copy_(torch.where(error > 0, exact + self._sign * draw * reach, rounded))


class RandomFlow(Mode):  # type: ignore[no-untyped-call]
    """Follows random numbers from the ops that draw them to all that is computed from them."""

    def __init__(self) -> None:
        super().__init__()
        self._storages: WeakSet[torch.UntypedStorage] = WeakSet()
        self._escaped = False
        """Some went into a Python number, or into a tensor that has no storage to follow."""

    def reaches(self, value: Any) -> bool:
        storages = map(storage_of, _tensors(value))
        return self._escaped or any(storage in self._storages for storage in storages)

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        state = random_state()
        result = op(*args, **kwargs)
        if self.reaches((args, kwargs)) or not identical(state, random_state()):
            self._escaped |= isinstance(result, int | float)
            for tensor in _tensors((result, _maybe_written(op, args, kwargs))):
                if (storage := storage_of(tensor)) is None:
                    self._escaped = True
                else:
                    self._storages.add(storage)
        return result


def _maybe_written(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    if not isinstance(op, OpOverload):
        return []
    parameters = op._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False), **kwargs)
    # A batch norm's schema does not say that it updates its statistics.
    written = (p.name for p in parameters if p.is_write or p.name.startswith("running_"))
    return [given.get(name) for name in written]


def _gives_new_tensors(op: Any) -> bool:
    return not isinstance(op, OpOverload) or not (op.is_view or op._schema.is_mutable)


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _wide(value: Any) -> Any:
    def widened(leaf: Any) -> Any:
        if isinstance(leaf, torch.dtype) and leaf.is_floating_point:
            return torch.float64
        if isinstance(leaf, torch.Tensor) and leaf.is_floating_point():
            return leaf.double()
        return leaf

    return pytree.tree_map(widened, value)
