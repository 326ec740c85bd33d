"""More models that `torch.export` refuses, for some of which a small edit is enough.

The marks are as in `exports.py`. `CASES[name]()` gives the model, its example, `dynamic_shapes`
and other inputs that its user would give it.
"""

import torch
from torch import nn
from torch.export import Dim

from tests.cases.exports import marked_lines, smooth

CASES = {}


def case(setup):
    CASES[setup.__name__] = setup
    return setup


def rows(*counts):
    return [(torch.randn(count, 4),) for count in counts]


class AtLeastOne(nn.Module):
    def forward(self, x):
        count = (x > 0).sum().clamp(min=1).item()  # made
        if count > 0:  # needed
            return x / count
        return x


@case
def count_is_positive():
    """The count is clamped, so `torch._check(count > 0)` holds for every input."""
    return AtLeastOne(), (torch.randn(3, 4),), None, [*rows(3, 3), (-torch.ones(3, 4),)]


class MeanOfPositive(nn.Module):
    def forward(self, x):
        count = (x > 0).sum().item()  # made
        if count > 0:  # needed
            return x / count
        return x


@case
def count_may_be_zero():
    """The same check exports, and then refuses an input without a positive element."""
    return MeanOfPositive(), (torch.ones(3, 4),), None, [*rows(3, 3), (-torch.ones(3, 4),)]


class Halves(nn.Module):
    def forward(self, x, lengths):
        first, second = lengths.tolist()  # made
        if first < 0 or second < 0:  # needed
            raise ValueError("a length is negative")
        return x.new_ones(first).sum() + x.new_ones(second).sum() * x


@case
def listed_lengths():
    """Two checks are wanted, for inputs that the model refuses anyway."""
    others = [(torch.randn(4), torch.tensor(pair)) for pair in ([0, 9], [7, 1])]
    return Halves(), (torch.randn(4), torch.tensor([3, 2])), None, others


class Average(nn.Module):
    def forward(self, x):
        count = int(x.shape[0])  # needed
        return x.sum(0) / count


@case
def int_fixes_batch():
    """No `dynamic_shapes` helps."""
    return Average(), (torch.randn(3, 4),), ({0: Dim("batch", max=16)},), rows(2, 9, 16)


class Patches(nn.Module):
    def forward(self, x):
        return x.reshape(x.shape[0] // 4, 4, 4).mean(1)  # needed


@case
def needs_divisibility():
    """The model itself takes only multiples of 4."""
    shapes = ({0: Dim("length", min=8, max=64)},)
    return Patches(), (torch.randn(12, 4),), shapes, rows(8, 20, 64)


class TwoWays(nn.Module):
    def forward(self, x):
        if x.shape[0] > 8:  # needed
            return x.cos()
        return x.sin()


@case
def branch_on_size():
    """torch suggests `max=8`, which exports and refuses sizes that the model takes."""
    return TwoWays(), (torch.randn(4, 4),), ({0: Dim("batch", max=32)},), rows(2, 9, 32)


class Sum(nn.Module):
    def forward(self, x, y):
        return torch.cat([x, y], 1)  # needed


@case
def two_dims_are_one():
    """The two inputs are declared with Dims of their own, and must have the same size."""
    shapes = {"x": {0: Dim("a", max=16)}, "y": {0: Dim("b", max=16)}}
    others = [(torch.randn(count, 4), torch.randn(count, 2)) for count in (2, 7, 16)]
    return Sum(), (torch.randn(3, 4), torch.randn(3, 2)), shapes, others


@case
def example_of_one():
    """No line is at fault: export takes a size of 1 for a constant."""
    return nn.Linear(4, 2), (torch.randn(1, 4),), ({0: Dim("batch", max=16)},), rows(1, 2, 16)


class Halving(nn.Module):
    """It is here since pytest rewrites each `assert` of a test's file into a branch."""

    def forward(self, x):
        for _ in range(3):
            x = x / 2 if x.max() > 0 else x
        assert (x > 0).sum().item() < 100
        return smooth(x)


EXPECTED = marked_lines(__file__, CASES)
