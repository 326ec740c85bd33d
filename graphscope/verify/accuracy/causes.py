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
_MOST_LEVELS = 1 << 16
"""A wider grid is that of a bias, which takes the scale of the products and fills no range."""
_MOST_ELEMENTS = 1 << 18
_LEAST_PRINTED_SHARE = 0.001


@dataclass(frozen=True, slots=True)
class Grid:
    """The values to which a tensor is rounded."""

    levels: int
    """The size of the quantized range."""
    has_one_scale: bool
    """As against one for each channel, token or group."""


@dataclass(frozen=True, eq=False)
class Channels:
    """A tensor before and after rounding, with a row for each channel."""

    exact: torch.Tensor
    rounded: torch.Tensor

    def sample(self, most_elements: int = _MOST_ELEMENTS) -> "Channels":
        """Evenly spaced columns, as floats."""
        step = math.ceil(self.exact.numel() / most_elements)
        return Channels(self.exact[:, ::step].float(), self.rounded[:, ::step].float())

    def squared_errors(self) -> torch.Tensor:
        return (self.exact - self.rounded).square()


def channels_of(role: Role, exact: torch.Tensor, rounded: torch.Tensor) -> Channels | None:
    """None for a tensor that can show no cause."""
    if exact.shape != rounded.shape or exact.numel() < 2:
        return None
    return Channels(_by_channel(exact, role), _by_channel(rounded, role))


def cause(role: Role, whole: Channels, grid: Grid) -> str | None:
    if grid.levels > _MOST_LEVELS:
        return None
    sample = whole.sample()
    if not _suffers(sample, grid.levels):
        return None
    return (
        _clipping(role, whole, sample, grid.levels)
        or _outlier(role, whole, sample, grid)
        or _wasted_range(role, sample, grid.levels)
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


def _suffers(sample: Channels, levels: int) -> bool:
    """Whether the whole, or the typical channel, is far worse than its bits allow."""
    signal = sample.exact.square().sum(1)
    noise = sample.squared_errors().sum(1)
    typical = (signal / noise)[signal > 0].nanmedian()
    ratio = min(typical, signal.sum() / noise.sum())
    least_db = max(6 * math.log2(levels) - _HEADROOM_DB, _LEAST_DB)
    return bool(10 * ratio.log10() < least_db)


def _clipping(role: Role, whole: Channels, sample: Channels, levels: int) -> str | None:
    low, high = map(float, whole.rounded.aminmax())
    step = (high - low) / levels

    def outside(values: torch.Tensor) -> torch.Tensor:
        return (values < low - step) | (values > high + step)

    reach = float(whole.exact.abs().max())
    end = max(-low, high)
    errors = sample.squared_errors()
    if not (reach > 1.2 * end > 0 and errors[outside(sample.exact)].sum() > errors.sum() / 2):
        return None
    count, total = int(outside(whole.exact).sum()), whole.exact.numel()
    where = f"outside the range, which ends at {end:.3g}"
    if count == 1:
        return (
            f"Its {role} is clipped: 1 of {total:,} values lies {where}, and reaches {reach:.3g}."
        )
    share = f"{count / total:.1%} of the"
    if not _LEAST_PRINTED_SHARE <= count / total <= 1 - _LEAST_PRINTED_SHARE:
        share = f"{count:,} of {total:,}"
    return f"Its {role} is clipped: {share} values lie {where}, and they reach {reach:.3g}."


def _outlier(role: Role, whole: Channels, sample: Channels, grid: Grid) -> str | None:
    """An outlier explains a loss only if it has taken most of the levels from the rest."""
    sizes = whole.exact.abs().amax(1).float()
    ratio = float(sizes.max() / sizes[sizes > 0].median())
    if math.isnan(ratio) or ratio < _OUTLIER:
        return None
    is_ordinary = sizes < sizes.max() / 4
    rest = Channels(sample.exact[is_ordinary], sample.rounded[is_ordinary])
    used = len(torch.unique(rest.rounded)) if grid.has_one_scale else _levels_spanned(rest)
    if used > grid.levels / 2:
        return None
    about = "" if grid.has_one_scale else "about "
    return (
        f"Channel {int(sizes.argmax())} of its {role} is an outlier, {ratio:.0f}× the others, "
        f"so the rest use {about}{used:.0f} of {grid.levels} levels."
    )


def _levels_spanned(channels: Channels) -> float:
    """Values on several scales cannot be counted. But rounding errors tell the usual step."""
    step = (12 * channels.squared_errors().mean()).sqrt()
    low, high = channels.exact.aminmax()
    return float(((high - low) / step).nan_to_num(math.inf)) + 1


def _wasted_range(role: Role, sample: Channels, levels: int) -> str | None:
    used = len(torch.unique(sample.rounded))
    # A few values use few levels, whatever the scale.
    if used > min(levels, sample.rounded.numel() * 2) / 4:
        return None
    return f"The scale of its {role} wastes the range: the values use {used} of {levels} levels."
