"""Makes inputs up from the example, so that they are as valid as it is.

A float keeps its sign and does not grow. An integer stays in the example's range, since it may be
a token or an index, unless the example counts up as positions do.
"""

from collections.abc import Sequence
from typing import Any

import torch

from graphscope.execute.copies import storage_of
from graphscope.execute.inputs import dense_like

_MASK = -1e4
"""An attention mask is at least this far below zero."""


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
    elif counts_on and counts_up(example):
        tensor = tensor[..., :1] + torch.arange(shape[-1]).to(tensor)
    elif tensor.numel() > 0 and not tensor.any() and not example.is_complex():
        tensor = torch.full_like(tensor, example.max().item())  # A mask must let something in.
    return _laid_out_like(tensor, example)


def free_to_change(examples: Sequence[Any]) -> list[int]:
    """The positions of the inputs that may have other values in a later call.

    A model may rely on what masks, positions and offsets look like. So an input that looks like one
    stays, unless all do. Then the first is taken for the data.
    """
    plain = [at for at, value in enumerate(examples) if is_plain(value)]
    return [at for at in plain if not _is_mask_or_sorted(examples[at])] or plain[:1]


def changed(example: torch.Tensor, times: int) -> torch.Tensor:
    """Other values for the call that comes so many `times` after the example."""
    if example.is_floating_point() or example.is_complex():
        return _scaled(example if example.any() else torch.ones_like(example), times)
    values = example.long()
    for _ in range(times):
        low, high = values.aminmax()
        if low < high:
            values = torch.where(values == low, high, values - 1)
        else:
            values = values - 1 if high > 0 else values + 1
    return torch.empty_like(example).copy_(values)


def counted_on(before: torch.Tensor, now: torch.Tensor) -> torch.Tensor:
    """`now` at the positions that follow those of `before`."""
    return now - now.min() + before.max() + 1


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
    """It works in place, since an input may be large."""
    draw = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(seed))
    factors = draw.div_(2).add_(0.5).to(tensor.device)
    is_narrow = tensor.is_floating_point() and tensor.element_size() < factors.element_size()
    scaled = tensor.float() if is_narrow else tensor.clone()
    if _is_additive_mask(scaled):
        return tensor.clone()
    return scaled.mul_(factors).to(tensor.dtype)


def _is_additive_mask(values: torch.Tensor) -> bool:
    """Models compare such a mask with the very value by which it shuts a position out."""
    if values.is_complex() or values.numel() == 0 or values.min() > _MASK:
        return False
    return bool(((values <= _MASK) | (values == 0)).all())


def _is_mask_or_sorted(tensor: torch.Tensor) -> bool:
    if tensor.is_floating_point() or tensor.is_complex():
        return False
    values = tensor.long() if tensor.dim() > 0 else tensor.long()[None]
    return bool(((values == 0) | (values == 1)).all() or (values.diff() >= 0).all())


def counts_up(tensor: Any) -> bool:
    """Along its last dimension, as one position alone does too."""
    if not is_plain(tensor) or tensor.dtype not in (torch.int32, torch.int64):
        return False
    rows = tensor if tensor.dim() > 0 else tensor[None]
    if rows.shape[-1] == 1:
        return bool(rows.numel() == 1)
    return bool((rows.diff() == 1).all())
