"""Makes up other values for a compiled graph's inputs, which are as valid as the example's."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from graphscope.verify.calls import made_up
from graphscope.verify.compiled.arguments import Arguments, FreshInputs, hold


def can_change(tensor: torch.Tensor) -> bool:
    """The elements of an expanded tensor cannot be written one by one."""
    return made_up.is_plain(tensor) and 0 not in tensor.stride()


def with_other_values(example: Arguments, positions: Sequence[int]) -> Arguments:
    """The inputs at these positions are changed in place, and so keep their strides and aliases."""
    values = FreshInputs(example).values
    tensors = [values[position].data for position in positions]
    for number in made_up.free_to_change(tensors):
        tensors[number].copy_(_other(tensors[number], number))
    return replace(example, values=hold(values))


def _other(tensor: torch.Tensor, number: int) -> torch.Tensor:
    """Rows that are sorted may have to be, as boundaries and lengths do."""
    if tensor.is_complex() or tensor.numel() == 1:
        return made_up.changed(tensor, times=1)
    axis = max(axis for axis, size in enumerate(tensor.shape) if size > 1)
    steps = tensor.double().diff(dim=axis)
    rises, falls = bool((steps >= 0).all()), bool((steps <= 0).all())
    if tensor.is_floating_point():
        other = made_up.changed(tensor, times=number + 1)
        return other.double().sort(dim=axis, descending=falls).values if rises or falls else other
    if rises or falls:
        other = made_up.changed(tensor, times=1)
        in_order = other.sort(dim=axis, descending=falls).values
        # Positions and masks have no other values in order. They change only if nothing else can.
        return other if torch.equal(in_order, tensor) else in_order
    # Each row keeps its elements, among them any that stand for padding.
    return tensor.roll(1, axis)
