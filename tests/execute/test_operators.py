"""What an operator is follows from whose it is, not from what a user has called it."""

import pytest
import torch
from torch import nn
from torch.ao.quantization import FakeQuantize
from torch.ao.quantization.fx import _decomposed  # noqa: F401 - it registers the ops

from graphscope.execute import operators


def quantize_tokens(x):
    return x


class QuantumLayer(nn.Module):
    pass


class Rounder(FakeQuantize):
    pass


@torch.library.custom_op("graphscope_tests::requantize", mutates_args=())
def requantize(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@pytest.mark.parametrize(
    ("target", "quantizes"),
    [
        (torch.ops.quantized_decomposed.quantize_per_tensor.default, True),
        (torch.ops.quantized_decomposed.choose_qparams.tensor, False),
        (torch.ops.aten.fake_quantize_per_tensor_affine.default, True),
        (torch.ops.aten.quantile.default, False),
        (Rounder(), True),
        (quantize_tokens, False),
        (QuantumLayer(), False),
        (torch.ops.graphscope_tests.requantize.default, False),
    ],
    ids=lambda value: value if isinstance(value, bool) else operators.name_of(value),
)
def test_only_the_ops_of_torch_and_the_backends_quantize(target, quantizes):
    assert operators.quantizes(target) == quantizes
