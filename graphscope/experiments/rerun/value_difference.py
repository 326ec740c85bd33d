"""Says how two tensors differ: by how much, and at which position and channel the most."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import torch

from graphscope.execute.copies import identical
from graphscope.model.node_values import Channels, Position, TensorDifference
from graphscope.verify.rounding.closeness import close, measure, tolerance

_BLOCK_ELEMENTS = 1 << 17
_MOST_PERMUTED_DIMS = 5
_SAMPLES = 1024
_MOST_RUNS = 64
_QUANTIZED_TYPES = {torch.int8, torch.uint8, torch.int16, torch.int32}


def difference(before: torch.Tensor, after: torch.Tensor) -> TensorDifference | str:
    """Or why their elements cannot be paired."""
    if before.numel() != after.numel():
        return "they have other shapes"
    if identical(before, after):
        return TensorDifference(0)
    one_is_float = before.is_floating_point() != after.is_floating_point()
    rearranged, after = _aligned(before, after)
    found = _elementwise(before, after)
    if found.unequal and one_is_float and {before.dtype, after.dtype} & _QUANTIZED_TYPES:
        return "one side has integers, and its node states no single scale for them"
    return replace(found, rearranged=rearranged)


def blocks(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Slices along the longest dimension, widened one at a time to spare memory."""
    if tensor.numel() == 0:
        return
    if tensor.dim() == 0:
        tensor = tensor.unsqueeze(0)
    dim = _longest_dim(tensor)
    length = max(1, _BLOCK_ELEMENTS * tensor.shape[dim] // tensor.numel())
    is_integer = not tensor.is_floating_point() and tensor.dtype != torch.uint64
    for block in torch.split(tensor, length, dim):
        yield block.cpu().to(torch.int64 if is_integer else torch.float64)


def _longest_dim(tensor: torch.Tensor) -> int:
    return max(range(tensor.dim()), key=tensor.size, default=0)


def _relative(before: torch.Tensor, after: torch.Tensor) -> float:
    floats = [tensor.dtype for tensor in (before, after) if tensor.is_floating_point()]
    return tolerance(max((torch.finfo(dtype).eps for dtype in floats), default=0.0))


def _aligned(before: torch.Tensor, after: torch.Tensor) -> tuple[str, torch.Tensor]:
    """`after` in the arrangement of `before`, with the call that gives that, if it takes one."""
    options = dict(_arrangements(after, before.shape))
    nearest = next(iter(options))
    if len(options) > 1 and before.numel() > 0:
        nearest = min(options, key=lambda call: _distance(before, options[call]))
    # With the same shape, only equal values show that the dimensions were moved.
    if nearest and "" in options and not close(before, options[nearest], _relative(before, after)):
        nearest = ""
    return nearest, options[nearest]


def _arrangements(tensor: torch.Tensor, shape: torch.Size) -> Iterator[tuple[str, torch.Tensor]]:
    if tensor.shape == shape:
        yield "", tensor
    if tensor.dim() == len(shape) <= _MOST_PERMUTED_DIMS:
        for order in permutations(range(tensor.dim())):
            if tensor.permute(order).shape == shape:
                yield f"permute({', '.join(map(str, order))})", tensor.permute(order)
    if tensor.shape != shape:
        yield f"reshape({', '.join(map(str, shape)) or '()'})", tensor.reshape(shape)


def _distance(before: torch.Tensor, after: torch.Tensor) -> float:
    """Over a few elements, which are the same ones each time."""
    if before.dim() == 0:
        return 0.0
    generator = torch.Generator().manual_seed(0)
    index = tuple(torch.randint(size, (_SAMPLES,), generator=generator) for size in before.shape)
    old, new = before[index].cpu().double(), after[index].cpu().double()
    return float(_errors(old, new).nan_to_num(posinf=1e300).sum())


def _errors(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """Zero where two elements are equal or both NaN, and infinite where else one is not finite."""
    errors = (old.double() - new.double()).abs()
    if not old.is_floating_point() and not new.is_floating_point():
        # A float64 cannot tell all large integers apart.
        return errors.clamp(min=1).masked_fill(old == new, 0)
    if errors.sum().isfinite():
        return errors
    are_equal = (old == new) | (old.isnan() & new.isnan())
    return errors.nan_to_num(nan=math.inf, posinf=math.inf).masked_fill(are_equal, 0)


def _error_blocks(before: torch.Tensor, after: torch.Tensor) -> Iterator[torch.Tensor]:
    return map(_errors, blocks(before), blocks(after))


def _elementwise(before: torch.Tensor, after: torch.Tensor) -> TensorDifference:
    unequal = not_finite = offset = 0
    largest = 0.0
    index: list[int] = []
    dim = _longest_dim(before)
    for errors in _error_blocks(before, after):
        unequal += int(errors.count_nonzero())
        not_finite += int(errors.isinf().sum())
        if (block_largest := float(errors.max())) > largest:
            largest = block_largest
            index = [int(part) for part in (errors == largest).nonzero()[0]]
            index[dim] += offset
        offset += errors.shape[dim]
    if unequal == 0:
        return TensorDifference(0)
    position = tuple(index[: before.dim()])
    measured = measure("", before, after, _relative(before, after))
    has_ratio = before.dtype != torch.bool and bool(measured.error)
    return TensorDifference(
        unequal,
        not_finite=not_finite,
        is_rounding=measured.close and before.is_floating_point(),
        sqnr=measured.sqnr if has_ratio else None,
        worst=Position(position, before[position].item(), after[position].item()),
        channels=_channels(before, after, largest),
    )


def _channels(before: torch.Tensor, after: torch.Tensor, largest: float) -> Channels | None:
    """Along the usual dimension of channels, unless one index of another has most of the error."""
    dims = [dim for dim, size in enumerate(before.shape) if size > 1]
    if before.dim() < 2 or not dims:
        return None
    sums: dict[int, list[torch.Tensor]] = {dim: [] for dim in dims}
    for errors in _error_blocks(before, after):
        weights = errors.isinf().double() if math.isinf(largest) else (errors / largest).square()
        for dim in dims:
            sums[dim].append(weights.sum([other for other in range(before.dim()) if other != dim]))
    along = {}
    for dim, parts in sums.items():
        totals = torch.cat(parts) if dim == _longest_dim(before) else torch.stack(parts).sum(0)
        along[dim] = _along(dim, totals / totals.sum())
    usual = along[1] if before.dim() > 3 and 1 in along else along[dims[-1]]
    densest = max(along.values(), key=_concentration)
    return densest if _concentration(densest) > _concentration(usual) + 0.5 else usual


def _along(dim: int, shares: torch.Tensor) -> Channels:
    runs = shares.tensor_split(min(len(shares), _MOST_RUNS))
    outline = tuple(float(run.max()) for run in runs)
    return Channels(dim, len(shares), int(shares.argmax()), float(shares.max()), outline)


def _concentration(channels: Channels) -> float:
    """From 0, if the error is spread evenly, to 1, if one channel has all of it."""
    even = 1 / channels.count
    return (channels.share - even) / (1 - even)
