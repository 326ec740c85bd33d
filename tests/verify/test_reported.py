"""Faults in backends' own passes, each beside a healthy twin."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge, to_edge_transform_and_lower
from torch import nn

import graphscope as gs
from tests.cases import RELEASE
from tests.cases.faults import Apply
from tests.cases.lowerings import _export_quantized, _xnnpack_quantizer
from tests.verify.stories import faults, outcomes

pytestmark = pytest.mark.slow


def until_mended(*fault):
    """ExecuTorch 1.6 no longer has these faults."""
    return [fault] if RELEASE < (1, 6) else []


class SideBranch(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x, y=None):
        return torch.tanh(x if y is None else y), self.conv(x.sigmoid())


def lower_side_branch(input_count):
    torch.manual_seed(0)
    inputs = tuple(torch.randn(input_count, 1, 3, 5, 6))
    quantizer = _xnnpack_quantizer(is_dynamic=True, is_per_channel=True)
    with gs.record(verify=True) as trace:
        program = _export_quantized(SideBranch().eval(), inputs, quantizer)
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    return trace


def test_xnnpack_hands_its_channels_last_copy_to_a_side_branch():
    expected = until_mended("ChannelsLastTaggedReshapePass", "aten_tanh_default")

    assert faults(lower_side_branch(1)) == expected
    assert faults(lower_side_branch(2)) == []


class Add(nn.Module):
    def __init__(self, alpha):
        super().__init__()
        self.alpha = alpha

    def forward(self, x, y):
        return torch.add(x, y, alpha=self.alpha)


def lower_to_cortex_m(model, inputs):
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
    from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer

    with gs.record(verify=True) as trace:
        program = _export_quantized(model, inputs, CortexMQuantizer())
        edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
        CortexMPassManager(edge.exported_program()).transform()
    return trace


def lower_add(alpha):
    torch.manual_seed(0)
    return lower_to_cortex_m(Add(alpha), tuple(torch.rand(2, 2, 8)))


def test_cortex_m_loses_the_alpha_of_an_add():
    expected = until_mended("AtenToCortexMPass", "cortex_m_quantized_add_default")

    assert faults(lower_add(3)) == expected
    assert faults(lower_add(1)) == []


@pytest.mark.parametrize("bounds", [(-1.0, 1.0), (0, None), (0, 6)])
def test_a_clamp_whose_bounds_become_integers_is_no_fault(bounds):
    trace = lower_to_cortex_m(Apply(lambda x: x.clamp(*bounds)), (torch.linspace(-1.2, 1.1, 24),))

    assert faults(trace) == []
    assert outcomes(trace)["FoldAndAnnotateQParamsPass"] == "same"
    assert outcomes(trace)["QuantizedClampActivationPass"] == "same"
