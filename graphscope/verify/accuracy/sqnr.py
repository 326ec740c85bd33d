"""The ratio of a tensor's signal to its quantization error."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.verify.rounding.closeness import ordinary

EXACT = 150.0
"""Stands for no error at all, which a float32 cannot tell from this."""
_LEAST_MASK_NORM = 1e4


class Sqnr:
    """Of one value over several batches, as if they were one large batch."""

    def __init__(self) -> None:
        self._signal: dict[int, float] = defaultdict(float)
        self._noise: dict[int, float] = defaultdict(float)
        """Both are norms, by the position of a tensor in the value."""

    def add(self, exact: Any, actual: Any) -> None:
        leaves = zip(pytree.tree_leaves(exact), pytree.tree_leaves(actual), strict=False)
        for position, (old, new) in enumerate(leaves):
            if torch.is_tensor(old) and old.is_floating_point() and old.shape == new.shape:
                signal, noise = _norms(old.float(), new.float())
                self._signal[position] = math.hypot(self._signal[position], signal)
                self._noise[position] = math.hypot(self._noise[position], noise)

    @property
    def decibels(self) -> float | None:
        """Of the worst float tensor in the value. None if it has no float tensor."""
        ratios = [_ratio(self._signal[position], noise) for position, noise in self._noise.items()]
        return min(ratios, default=None)


def _norms(exact: torch.Tensor, actual: torch.Tensor) -> tuple[float, float]:
    """Of the signal and of the noise. Attention masks and infinities do not count."""
    signal = float(torch.linalg.vector_norm(exact))
    if math.isnan(signal) or signal >= _LEAST_MASK_NORM:
        kept = ordinary(exact)
        exact, actual = exact[kept].double(), actual[kept].double()
        signal = float(torch.linalg.vector_norm(exact))
    return signal, float(torch.dist(exact, actual))


def _ratio(signal: float, noise: float) -> float:
    if noise == 0:
        return EXACT
    if signal == 0 or not math.isfinite(noise):
        return -EXACT
    return min(20 * math.log10(signal / noise), EXACT)
