"""Public faults that show at run time, or far from the node that has them.

Each has a healthy `_control` twin. The docstrings give what was observed, without graphscope, on
torch 2.13.0 with executorch 1.4.1.
"""

from unittest import mock

import torch
from torch import nn
from torch.export import Dim, export


class Unary(nn.Module):
    """A module that calls one function of one tensor."""

    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, x):
        return self.fn(x)


class Binary(Unary):
    """A module that calls one function of two tensors."""

    def forward(self, x, y):
        return self.fn(x, y)


def _largest_error(got, want):
    return float((got - want).detach().abs().max())


def _execute(program, inputs):
    """The first output in ExecuTorch's runtime, or the runtime's complaint as text."""
    from executorch.runtime import Runtime

    loaded = Runtime.get().load_program(program.buffer)
    try:
        return loaded.load_method("forward").execute(list(inputs))[0].clone()
    except RuntimeError as error:
        return str(error)


def _lower_and_run(model, inputs, xnnpack=False):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    partitioners = [XnnpackPartitioner()] if xnnpack else None
    edge = to_edge_transform_and_lower(export(model, inputs), partitioner=partitioners)
    got = _execute(edge.to_executorch(), inputs)
    if isinstance(got, str):
        return {"refused": got}
    return {"gap": _largest_error(got, model(*inputs))}


def _two_conds(combine):
    def model(x):
        first = torch.cond(x.sum() > 0, lambda v: v * 2, lambda v: v * 3, (x,))
        return combine(first, lambda y: torch.cond(x.sum() > 1, torch.sin, torch.cos, (y,)), x)

    return _lower_and_run(Unary(model), (torch.arange(1.0, 5.0),))


def cond_overlap():
    """A second cond overwrites the result of the first (pytorch/executorch#21490).

    At fault: `MemoryPlanningPass`, inside `to_executorch`. The branches of `cond` and `cond_1` are
    planned at the same offset, although the result of `cond` is read after `cond_1` has run. The
    runtime gives sin(x) - sin(x) = 0; the right value is 2x - sin(x).
    """
    return _two_conds(lambda first, second, x: first - second(x))


def cond_overlap_control():
    """The first result is used up before the second cond runs, so sharing memory is harmless."""
    return _two_conds(lambda first, second, x: second(first - x))


def _run_longer_batch(batch):
    from executorch.exir import to_edge

    torch.manual_seed(0)
    program = export(nn.Linear(4, 4), (torch.randn(3, 4),), dynamic_shapes=({0: batch},))
    got = _execute(to_edge(program).to_executorch(), (torch.randn(8, 4),))
    return {"refused": got} if isinstance(got, str) else {"shape": tuple(got.shape)}


def capped_batch():
    """A size without a maximum is capped at the example's (made so by pytorch/executorch#20834).

    At fault: `ConstraintBasedSymShapeEvalPass`, inside `to_executorch`. It takes the example's 3 as
    the upper bound of the first size of `input`, and says nothing. The exported program accepts a
    batch of 8 and should give [8, 4]; the runtime refuses it with error 0x10.
    """
    return _run_longer_batch(Dim("batch"))


def capped_batch_control():
    """With a maximum of 16, a batch of 8 runs."""
    return _run_longer_batch(Dim("batch", max=16))


def _images(layout, count=1):
    torch.manual_seed(0)
    return tuple(torch.randn(2, 3, 4, 5).to(memory_format=layout) for _ in range(count))


def _join_channels(layout):
    return _lower_and_run(Binary(lambda x, y: torch.cat([x, y], 1)), _images(layout, 2))


def channels_last_cat():
    """The portable cat scrambles channels-last tensors (pytorch/executorch#21865).

    At fault: `to_executorch`, which hands channels-last operands to the kernel of
    `aten_cat_default`, which copies them as if they were contiguous. Every graph is right in
    PyTorch. The runtime is off by about 5 where it should be exact.
    """
    return _join_channels(torch.channels_last)


def channels_last_cat_control():
    """Contiguous operands: exact."""
    return _join_channels(torch.contiguous_format)


def _channels_last_conv(groups):
    torch.manual_seed(0)
    conv = nn.Conv2d(3, 3, 3, groups=groups).to(memory_format=torch.channels_last)
    return _lower_and_run(conv, _images(torch.channels_last))


def depthwise_dim_order():
    """A channels-last depthwise weight gets an order that no kernel takes (executorch#22520).

    At fault: `to_executorch`, which sorts strides to get a dim order. For `p_weight`, of shape
    [3, 1, 3, 3], two strides tie and it writes (0, 2, 1, 3); the right order is (0, 2, 3, 1). The
    program loads, and `aten_convolution_default` fails on every call with error 0x12.
    """
    return _channels_last_conv(groups=3)


def depthwise_dim_order_control():
    """An ordinary convolution's strides do not tie, and it runs."""
    return _channels_last_conv(groups=1)


def _delegate_gelu(approximate):
    return _lower_and_run(nn.GELU(approximate), (torch.linspace(-4, 4, 64),), xnnpack=True)


def gelu_mode_ignored():
    """The delegate computes the exact GELU when asked for tanh's (pytorch/executorch#22851).

    At fault: `XnnpackBackend`'s preprocess, which serializes `aten_gelu_default` without its
    `approximate` argument. The runtime is off by 4.7e-4 where it should agree to 5e-7.
    """
    return _delegate_gelu("tanh")


def gelu_mode_ignored_control():
    """The exact GELU: the runtime agrees."""
    return _delegate_gelu("none")


def _transform(model, x, graph_pass):
    from executorch.exir import to_edge

    got = to_edge(export(model, (x,))).transform([graph_pass]).exported_program().module()(x)
    return got, model(x)


def _replace_full_like(dtype):
    from typing_extensions import override

    # The Cadence backend imports typing.override, which Python has only from 3.12 on.
    with mock.patch("typing.override", override, create=True):
        from executorch.backends.cadence.aot.replace_ops import ReplaceFullLikeWithFullPass

    model = Unary(lambda x: x + torch.full_like(x, 2))
    got, want = _transform(model, torch.arange(4, dtype=dtype), ReplaceFullLikeWithFullPass())
    return {"got": got.dtype, "want": want.dtype}


def full_like_loses_dtype():
    """Cadence's stand-in for full_like forgets the dtype (pytorch/executorch#21560).

    At fault: `ReplaceFullLikeWithFullPass`. Its `aten_full_default` takes int64 from the fill value
    and not int32 from the tensor, so the output is int64; it should be int32.
    """
    return _replace_full_like(torch.int32)


def full_like_loses_dtype_control():
    """An int64 tensor, which is what the fill value suggests anyway."""
    return _replace_full_like(torch.int64)


# Patterns for the name of the step at fault, or of its parent, and for one of the nodes.
EXPECTED = {
    "cond_overlap": {"step": "MemoryPlanningPass", "op": "cond"},
    "capped_batch": {"step": "ConstraintBasedSymShapeEvalPass", "op": "input"},
    "channels_last_cat": {"step": "to_executorch", "op": "cat"},
    "depthwise_dim_order": {"step": "to_executorch", "op": "convolution|weight"},
    "gelu_mode_ignored": {"step": "XnnpackBackend", "op": "gelu"},
    "full_like_loses_dtype": {"step": "ReplaceFullLikeWithFullPass", "op": "full"},
}

CASES = {
    case.__name__: case
    for case in (
        cond_overlap,
        cond_overlap_control,
        capped_batch,
        capped_batch_control,
        channels_last_cat,
        channels_last_cat_control,
        depthwise_dim_order,
        depthwise_dim_order_control,
        gelu_mode_ignored,
        gelu_mode_ignored_control,
        full_like_loses_dtype,
        full_like_loses_dtype_control,
    )
}
