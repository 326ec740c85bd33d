"""Proposes the commonest fake kernel: that of an op whose result is like its first argument."""

from collections.abc import Collection
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def fake_kernel_code(op: str) -> str:
    return f"torch.library.register_fake({op!r}, lambda x, *args, **kwargs: torch.empty_like(x))"


def register(op: str) -> None:
    """What is tried is the very text that is offered."""
    eval(fake_kernel_code(op), {"torch": torch})


class RealResults(TorchDispatchMode):
    """A program calls the real op, so to agree with eager says nothing of its fake kernel."""

    supports_higher_order_operators = True

    def __init__(self, ops: Collection[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.are_like_first_argument = True
        self._ops = ops

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.name() in self._ops and not (args and _is_like(result, args[0])):
            self.are_like_first_argument = False
        return result


def _is_like(result: object, argument: object) -> bool:
    if not isinstance(result, torch.Tensor) or not isinstance(argument, torch.Tensor):
        return False
    fake = torch.empty_like(argument, device="meta")
    return (result.shape, result.dtype, result.stride()) == (fake.shape, fake.dtype, fake.stride())
