"""What is run for ExecuTorch's memory ops, and for ops that are to be passed over."""

from typing import Any

import torch


def nothing(*args: Any) -> None:
    return None


def unchanged(value: Any, *args: Any) -> Any:
    return value


def alloc(spec: Any) -> Any:
    """Memory for an out variant that has no functional twin."""
    if isinstance(spec, list):
        return [alloc(item) for item in spec]
    shape, dtype = spec
    if None in shape:  # A symbolic size. The op will resize the tensor.
        return torch.empty(0, dtype=dtype)
    return torch.empty(shape, dtype=dtype)


def view(base: torch.Tensor, size: list[int]) -> torch.Tensor:
    # In the runtime every tensor is dense; PyTorch's may have strides that `view` refuses.
    return base.reshape(size)
