"""The ratio of a tensor's signal to its quantization error."""

import math
from collections import defaultdict
from collections.abc import Iterable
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
            if not torch.is_tensor(old) or not old.is_floating_point() or old.shape != new.shape:
                continue
            if norms := _norms(old.float(), new.float()):
                self._grow(position, *norms)

    @classmethod
    def pooled(cls, parts: Iterable["Sqnr"]) -> "Sqnr":
        whole = cls()
        for part in parts:
            for position, noise in part._noise.items():
                whole._grow(position, part._signal[position], noise)
        return whole

    def _grow(self, position: int, signal: float, noise: float) -> None:
        self._signal[position] = math.hypot(self._signal[position], signal)
        self._noise[position] = math.hypot(self._noise[position], noise)

    def within(self, whole: "Sqnr") -> float:
        """What `whole` would have in decibels, if only this part of it had any noise."""
        ratios = [_ratio(whole._signal[position], noise) for position, noise in self._noise.items()]
        return min(ratios, default=EXACT)

    @property
    def decibels(self) -> float | None:
        """Of the worst float tensor in the value. None if none holds a finite number."""
        ratios = [_ratio(self._signal[position], noise) for position, noise in self._noise.items()]
        return min(ratios, default=None)


def noise_of(decibels: float) -> float:
    """As a share of the signal's power. The noises of several causes roughly add up."""
    return float(10 ** (-decibels / 10))


def decibels_of(noise: float) -> float:
    return _ratio(1, math.sqrt(noise))


def _norms(exact: torch.Tensor, actual: torch.Tensor) -> tuple[float, float] | None:
    """Of the signal and of the noise. Attention masks, infinities and NaNs do not count.

    None if `exact` has no finite number, since nothing is then known of the noise.
    """
    signal = float(torch.linalg.vector_norm(exact))
    if math.isnan(signal) or signal >= _LEAST_MASK_NORM:
        if not exact.isfinite().any():
            return None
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
