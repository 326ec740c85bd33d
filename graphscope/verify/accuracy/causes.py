"""Says why a tensor suffers from being quantized, where its values show it."""

import math

import torch

_OUTLIER = 15
"""A channel so many times as large as the typical one."""
_HEADROOM_DB = 24
"""A well-used range gives about 6 dB a bit, less this much at the very worst."""
_LEAST_DB = 8
_MOST_ELEMENTS = 1 << 18


def cause(role: str, exact: torch.Tensor, rounded: torch.Tensor, levels: int) -> str | None:
    """`role` is `weight`, `input` or `output`. `levels` is the size of the quantized range."""
    if exact.shape != rounded.shape or exact.numel() < 2:
        return None
    # A row for each channel: a weight's outputs, an image's planes, or else the features.
    axis = 0 if role == "weight" else 1 if exact.dim() == 4 else -1
    exact, rounded = (x.movedim(axis, 0).reshape(x.shape[axis], -1) for x in (exact, rounded))
    stride = -(-exact.numel() // _MOST_ELEMENTS)
    some, near = exact[:, ::stride].float(), rounded[:, ::stride].float()
    signal, noise = some.square().sum(1), (some - near).square().sum(1)
    typical = (signal / noise)[signal > 0].nanmedian()
    least = max(6 * math.log2(levels) - _HEADROOM_DB, _LEAST_DB)
    if not 10 * min(typical, signal.sum() / noise.sum()).log10() < least:
        return None
    low, high = map(float, rounded.aminmax())
    step = (high - low) / levels
    beyond = (some < low - step) | (some > high + step)
    reach, end = float(exact.abs().max()), max(-low, high)
    if reach > 1.2 * end > 0 and (some - near)[beyond].square().sum() > noise.sum() / 2:
        return (
            f"Its {role} is clipped: {float(beyond.float().mean()):.1%} of the values lie outside "
            f"the range, which ends at {end:.3g}, and they reach {reach:.3g}."
        )
    sizes = exact.abs().amax(1).float()
    ratio, top = float(sizes.max() / sizes[sizes > 0].median()), int(sizes.argmax())
    ordinary = near[sizes < sizes.max() / 4] if ratio >= _OUTLIER else near
    used = f"{min(len(torch.unique(ordinary)), levels)} of {levels} levels"
    if ratio >= _OUTLIER:
        rest = f", so the rest use {used}" if len(torch.unique(ordinary)) < levels else ""
        return f"Channel {top} of its {role} is an outlier, {ratio:.0f}× the others{rest}."
    if 4 * len(torch.unique(near)) <= levels:
        return f"The scale of its {role} wastes the range: the values use {used}."
    return None
