"""MKL's linear layer, run on the plain weight.

A matrix that MKL has packed is valid only at its own address, so the kernel crashes on a copy.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional


def _linear(x: Tensor, packed: Tensor, weight: Tensor, bias: Tensor | None, batch: int) -> Tensor:
    return functional.linear(x, weight, bias)


def _pack(weight: Tensor, batch: int) -> Tensor:
    return weight


KERNELS: dict[str, Callable[..., Any]] = {
    "_mkl_linear": _linear,
    "_mkl_reorder_linear_weight": _pack,
}
