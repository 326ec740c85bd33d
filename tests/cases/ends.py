"""Faults that show only at an end of the lowering, or on another call than the example.

Each has a healthy `_control` twin. The docstrings give what was observed, without graphscope, on
torch 2.13.0 with executorch 1.4.1. `data(name)` gives the calls that an app would make.
"""

import torch
from torch import nn
from torch.export import Dim, export

from tests.cases.missed import Binary, Unary


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def lower(program, initialized=(), partitioners=None):
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    passes = [InitializedMutableBufferPass(list(initialized))] if initialized else []
    edge = to_edge_transform_and_lower(program, partitioner=partitioners)
    return edge.to_executorch(ExecutorchBackendConfig(passes=passes))


def data(name):
    if name.startswith("odd_length"):
        return [(random(1, length),) for length in (8, 4, 16, 5)]
    if name.startswith("state_read_too_late"):
        return [(random(2, 4) + step,) for step in range(3)]
    layout = torch.channels_last if name == "channels_last_call" else torch.contiguous_format
    return [(random(1, 3, 4, 4).to(memory_format=layout),)]


def one_example_twice():
    """One tensor as two examples fuses the inputs. `sub` reads `y` in place of `x`."""
    x = random(3)
    return export(Binary(lambda x, y: x - y.exp()), (x, x))


def one_example_twice_control():
    """Two tensors."""
    return export(Binary(lambda x, y: x - y.exp()), (random(3), random(3) + 1))


def channels_last_call():
    """A method for contiguous input misreads a channels-last one, and is off by about 0.5.

    The lowering is sound: it takes `data` to find this. ExecuTorch 1.6 reorders the input.
    """
    return lower(export(Unary(torch.sigmoid), (random(1, 3, 4, 4),)))


def channels_last_call_control():
    """The same program, whose `data` is contiguous."""
    return channels_last_call()


class Cache(nn.Module):
    def __init__(self, first=5.0):
        super().__init__()
        self.register_buffer("cache", torch.full((4, 3), first))

    def forward(self, row, x):
        return self.cache.index_copy_(0, row, x).sum(0)


def state_starts_empty():
    """The emitter stores only the shape of `b_cache`. Rows of 5 read as 0: the sum is off by 15."""
    return lower(export(Cache(), (torch.tensor([2]), random(1, 3))))


def state_starts_empty_control():
    """InitializedMutableBufferPass has the contents stored."""
    return lower(export(Cache(), (torch.tensor([2]), random(1, 3))), ["cache"])


def _midpoint(wave):
    middle = wave.shape[1] // 2
    if wave.shape[1] % 2:
        return wave[:, middle]
    return (wave[:, middle - 1] + wave[:, middle]) / 2


class Wave(Unary):
    def forward(self, wave):
        return self.fn(wave)


def export_lengths(function=_midpoint):
    lengths = ({1: Dim.AUTO(min=4, max=16)},)
    return export(Wave(function), (random(1, 8),), dynamic_shapes=lengths)


def odd_length():
    """Export follows the even branch, and adds a guard on `wave` that the file does not keep.

    At length 5 the exported module raises, and the runtime gives wrong values.
    """
    return lower(export_lengths())


def odd_length_control():
    """One formula for both kinds of length."""
    return lower(
        export_lengths(lambda w: (w[:, (w.shape[1] - 1) // 2] + w[:, w.shape[1] // 2]) / 2)
    )


class Echo(nn.Module):
    """Mixes in its last two results. The buffers are registered in the given order."""

    def __init__(self, order):
        super().__init__()
        for name in order:
            self.register_buffer(name, torch.zeros({"last": (2, 4), "older": (8,)}[name]))

    def forward(self, x):
        result = x + 0.5 * self.last + 0.25 * self.older.view(2, 4)
        self.older.copy_(self.last.view(8))
        self.last.copy_(result.tanh())
        return result


def state_read_too_late():
    """`run_decompositions` makes the new `older` a view of `last`, which is written back first.

    The runtime is exact on the first call, and off by about 0.24 from the second on.
    """
    return lower(export(Echo(("last", "older")), (random(2, 4),)), ["last", "older"])


def state_read_too_late_control():
    """With `older` registered first, it is also written back first."""
    return lower(export(Echo(("older", "last")), (random(2, 4),)), ["last", "older"])


# The rule, the step and one of the nodes.
EXPECTED = {
    "one_example_twice": ("values-changed", "export", "sub"),
    "channels_last_call": ("dim-order", "to_executorch", "x"),
    "state_starts_empty": ("empty-buffer", "to_executorch", "b_cache"),
    "odd_length": ("lost-guard", "to_executorch", "wave"),
    "state_read_too_late": ("values-changed", "run_decompositions", "b_older"),
}

CASES = {name: globals()[name] for fault in EXPECTED for name in (fault, f"{fault}_control")}
