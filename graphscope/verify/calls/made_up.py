"""Makes inputs up from the example, so that they are as valid as it is.

A float keeps its sign and does not grow. An integer is one of the example's, since it may be a
token or an index, unless the example counts up as positions do.
"""

from typing import Any

import torch

from graphscope.execute.copies import storage_of
from graphscope.execute.inputs import dense_like


def is_plain(value: Any) -> bool:
    """Whether others like it can be made."""
    return storage_of(value) is not None and value.numel() > 0


def resized(example: torch.Tensor, shape: list[int], counts_on: bool) -> torch.Tensor:
    """`counts_on`: positions go on counting, and are not repeated."""
    tensor = example
    for axis, size in enumerate(shape):
        indices = torch.arange(size, device=example.device) % example.shape[axis]
        tensor = tensor.index_select(axis, indices)
    if example.is_floating_point():
        # Repeated floats would be ties, which each kernel may break in its own way.
        tensor = _scaled(tensor, seed=0)
    elif counts_on and _counts_up(example):
        tensor = tensor[..., :1] + torch.arange(shape[-1]).to(tensor)
    elif tensor.numel() > 0 and not tensor.any() and not example.is_complex():
        tensor = torch.full_like(tensor, example.max().item())  # A mask must let something in.
    return _laid_out_like(tensor, example)


def following(before: torch.Tensor, now: torch.Tensor, seed: int) -> torch.Tensor:
    """`now` as the input of the call after `before`: other floats, and the next positions."""
    if now.is_floating_point():
        return _scaled(now, seed)
    if _counts_up(before) and now.numel() > 0:
        return now - now.min() + before.max() + 1
    return now


def other_values(example: torch.Tensor, seed: int) -> torch.Tensor:
    if example.is_floating_point():
        return _scaled(example if example.any() else torch.ones_like(example), seed)
    rolled = example.roll(seed)
    if not torch.equal(rolled, example):
        return _laid_out_like(rolled, example)
    return (example == 0).to(example.dtype)


def _laid_out_like(tensor: torch.Tensor, example: torch.Tensor) -> torch.Tensor:
    dense: torch.Tensor = dense_like(tensor, example)
    return dense


def _scaled(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    draw = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(seed))
    factors = (0.5 + draw / 2).to(tensor.device)
    return torch.empty_like(tensor).copy_(tensor.double() * factors)


def _counts_up(tensor: torch.Tensor) -> bool:
    """Along its last dimension, as one position alone does too."""
    if tensor.dtype not in (torch.int32, torch.int64):
        return False
    rows = tensor if tensor.dim() > 0 else tensor[None]
    if rows.shape[-1] == 1:
        return rows.numel() == 1
    return bool((rows.diff() == 1).all())
