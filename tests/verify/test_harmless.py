"""Verifying leaves the user's process, and what it produces, as they would have been."""

import gc
import warnings
import weakref

import pytest
import torch
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_manager import PassManager
from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e

import graphscope as gs
from tests.cases import lowerings
from tests.verify.stories import as_pass, block, checks, conv_net, copy_last_input, outcomes

pytestmark = pytest.mark.slow


class Restless(nn.Module):
    """Writes to its buffers and to its input, and draws random numbers."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        x.add_(1)
        return nn.functional.dropout(self.norm(x))


def test_buffers_inputs_random_state_and_grad_mode_are_left_alone():
    model, x = Restless().train(), torch.arange(12.0).view(3, 4)
    state = torch.get_rng_state()
    with gs.record(verify=True) as trace:
        PassManager([as_pass(copy_last_input, "right")])(export(model, (x,)).module())
        assert torch.is_grad_enabled()

    assert outcomes(trace)["right"] == "same"
    assert x.flatten().tolist() == list(range(12))
    assert model.norm.running_mean.tolist() == [0.0] * 4 and model.norm.num_batches_tracked == 0
    assert torch.equal(torch.get_rng_state(), state)


def test_observers_see_nothing():
    with gs.record(verify=True) as trace:
        observed = prepare_pt2e(export(*conv_net()).module(), lowerings._xnnpack_quantizer())

    assert outcomes(trace)["prepare_pt2e"] == "same"
    lowest = [float(part.min_val) for part in observed.modules() if hasattr(part, "min_val")]
    assert lowest and set(lowest) == {float("inf")}


def test_a_graph_that_prints_and_warns_does_neither(capfd):
    def chatter(module):
        with module.graph.inserting_before(module.graph.output_node()):
            module.graph.call_function(torch.ops.aten._print.default, ("hello",))
            module.graph.call_function(warnings.warn, ("hello",))

    with warnings.catch_warnings(record=True) as warned, gs.record(verify=True) as trace:
        warnings.simplefilter("always")
        PassManager([as_pass(chatter, "chatter")])(export(*block()).module())

    assert outcomes(trace)["chatter"] == "same"
    assert "hello" not in str([each.message for each in warned]) + "".join(capfd.readouterr())


def test_the_trace_keeps_no_weight_alive():
    model, inputs = block()
    weight = weakref.ref(model.linear.weight.untyped_storage())
    module = torch.fx.symbolic_trace(model)
    with gs.record(verify=inputs) as trace:
        PassManager([as_pass(lambda m: m.add_module("linear", nn.Linear(8, 8)))])(module)
    del model, module
    gc.collect()

    assert outcomes(trace)["wrong"] == "differs"
    assert weight() is None


def test_the_program_is_byte_identical():
    with gs.record(verify=True) as trace:
        verified = lowerings.backend_xnnpack_float().buffer

    assert [check.outcome for _, check in checks(trace, "runtime")] == ["same"] * 2
    assert verified == lowerings.backend_xnnpack_float().buffer
