"""Says why a tensor suffers from being quantized, where its values show it."""

import math
from dataclasses import dataclass

import torch

from graphscope.verify.accuracy.layers import Role

_OUTLIER = 15
"""A channel so many times as large as the typical one."""
_HEADROOM_DB = 24
"""A well-used range gives about 6 dB a bit, less this much at the very worst."""
_LEAST_DB = 8
_MOST_ELEMENTS = 1 << 18


@dataclass(frozen=True, eq=False)
class _Channels:
    """A tensor before and after rounding, with a row for each channel."""

    exact: torch.Tensor
    rounded: torch.Tensor

    def sample(self) -> "_Channels":
        """Evenly spaced columns, as floats."""
        step = math.ceil(self.exact.numel() / _MOST_ELEMENTS)
        return _Channels(self.exact[:, ::step].float(), self.rounded[:, ::step].float())

    def squared_errors(self) -> torch.Tensor:
        return (self.exact - self.rounded).square()


def cause(role: Role, exact: torch.Tensor, rounded: torch.Tensor, levels: int) -> str | None:
    """`levels` is the size of the quantized range."""
    if exact.shape != rounded.shape or exact.numel() < 2:
        return None
    whole = _Channels(_by_channel(exact, role), _by_channel(rounded, role))
    sample = whole.sample()
    if not _suffers(sample, levels):
        return None
    return (
        _clipping(role, whole, sample, levels)
        or _outlier(role, whole, sample, levels)
        or _wasted_range(role, sample, levels)
    )


def _by_channel(tensor: torch.Tensor, role: Role) -> torch.Tensor:
    """The channels are a weight's outputs, an image's planes, or else the features."""
    if role == "weight":
        axis = 0
    elif tensor.dim() == 4:
        axis = 1
    else:
        axis = -1
    return tensor.movedim(axis, 0).reshape(tensor.shape[axis], -1)


def _suffers(sample: _Channels, levels: int) -> bool:
    """Whether the whole, or the typical channel, is far worse than its bits allow."""
    signal = sample.exact.square().sum(1)
    noise = sample.squared_errors().sum(1)
    typical = (signal / noise)[signal > 0].nanmedian()
    ratio = min(typical, signal.sum() / noise.sum())
    least_db = max(6 * math.log2(levels) - _HEADROOM_DB, _LEAST_DB)
    return bool(10 * ratio.log10() < least_db)


def _clipping(role: Role, whole: _Channels, sample: _Channels, levels: int) -> str | None:
    low, high = map(float, whole.rounded.aminmax())
    step = (high - low) / levels
    outside = (sample.exact < low - step) | (sample.exact > high + step)
    reach = float(whole.exact.abs().max())
    end = max(-low, high)
    errors = sample.squared_errors()
    if not (reach > 1.2 * end > 0 and errors[outside].sum() > errors.sum() / 2):
        return None
    return (
        f"Its {role} is clipped: {float(outside.float().mean()):.1%} of the values lie outside "
        f"the range, which ends at {end:.3g}, and they reach {reach:.3g}."
    )


def _outlier(role: Role, whole: _Channels, sample: _Channels, levels: int) -> str | None:
    sizes = whole.exact.abs().amax(1).float()
    ratio = float(sizes.max() / sizes[sizes > 0].median())
    if math.isnan(ratio) or ratio < _OUTLIER:
        return None
    text = f"Channel {int(sizes.argmax())} of its {role} is an outlier, {ratio:.0f}× the others"
    used = len(torch.unique(sample.rounded[sizes < sizes.max() / 4]))
    if used < levels:
        return f"{text}, so the rest use {used} of {levels} levels."
    return f"{text}."


def _wasted_range(role: Role, sample: _Channels, levels: int) -> str | None:
    used = len(torch.unique(sample.rounded))
    if used > levels / 4:
        return None
    return f"The scale of its {role} wastes the range: the values use {used} of {levels} levels."
