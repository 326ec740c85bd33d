"""The ratio of a tensor's signal to its quantization error."""

import math
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.verify.rounding.closeness import ordinary

EXACT = 150.0
"""Stands for no error at all, which a float32 cannot tell from this."""
_LEAST_MASK_NORM = 1e4


def sqnr(exact: Any, actual: Any) -> float | None:
    """In decibels, of the worst float tensor in a value. None if it has no float tensor."""
    found = []
    for old, new in zip(pytree.tree_leaves(exact), pytree.tree_leaves(actual), strict=False):
        if torch.is_tensor(old) and old.is_floating_point() and old.shape == new.shape:
            found.append(_tensor_sqnr(old.float(), new.float()))
    return min(found, default=None)


def _tensor_sqnr(exact: torch.Tensor, actual: torch.Tensor) -> float:
    signal = float(torch.linalg.vector_norm(exact))
    if math.isnan(signal) or signal >= _LEAST_MASK_NORM:
        kept = ordinary(exact)
        exact, actual = exact[kept].double(), actual[kept].double()
        signal = float(torch.linalg.vector_norm(exact))
    noise = float(torch.dist(exact, actual))
    if noise == 0:
        return EXACT
    if signal == 0 or not math.isfinite(noise):
        return -EXACT
    return min(20 * math.log10(signal / noise), EXACT)
