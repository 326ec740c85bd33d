"""Every quantized layer has a row, however its result is joined with others."""

import pytest
import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import nn
from torch.export import export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs

pytestmark = pytest.mark.slow


class Joined(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.join = join
        self.a, self.b, self.c, self.last = (nn.Linear(8, 8) for _ in range(4))

    def forward(self, x):
        return self.last(self.join(self.a(x), self.b(x), self.c(x)))


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b, c: a + b + c,
        lambda a, b, c: torch.cat([a.relu(), b, c]),
        lambda a, b, c: (a.sigmoid() * b).tanh() - c,
    ],
    ids=["sum", "cat", "gate"],
)
def test_dynamic_layers_that_meet_before_a_static_one(join):
    torch.manual_seed(0)
    quantizer = XNNPACKQuantizer().set_module_name("last", get_symmetric_quantization_config())
    dynamic = get_symmetric_quantization_config(is_dynamic=True, is_per_channel=True)
    for name in "abc":
        quantizer.set_module_name(name, dynamic)
    model, x = Joined(join).eval(), torch.randn(4, 8)
    with gs.record(verify=True) as trace:
        prepared = prepare_pt2e(export(model, (x,)).module(), quantizer)
        prepared(x)
        converted = convert_pt2e(prepared)

    assert [row.module for row in trace.accuracy if row.module] == ["a", "b", "c", "last"]
    exact = model(x)
    by_hand = 20 * (exact.norm() / (converted(x) - exact).norm()).log10().item()
    assert trace.accuracy[-1].sqnr == pytest.approx(by_hand, abs=0.01)
