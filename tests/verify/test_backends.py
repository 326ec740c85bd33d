"""Value checks through ExecuTorch: quantized graphs, backends' passes and the runtime."""

import copy
import random
from unittest import mock

import pytest
import torch
from executorch.backends.xnnpack import _passes as xnnpack_passes
from executorch.backends.xnnpack._passes.xnnpack_pass import XNNPACKPass
from executorch.backends.xnnpack.operators import op_add, op_sub
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.serialization.xnnpack_graph_schema import XNNAdd, XNNSubtract
from executorch.exir import to_edge, to_edge_transform_and_lower
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassResult
from torch.fx.passes.infra.pass_manager import PassManager
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

import graphscope as gs
from tests.cases.faults import Apply
from tests.cases.lowerings import _xnnpack_quantizer
from tests.verify.stories import (
    Branches,
    among_right_passes,
    as_pass,
    aten,
    block,
    calling,
    checks,
    conv_net,
    drop,
    faults,
    notes,
    outcomes,
    swap_operands,
)

pytestmark = pytest.mark.slow


def quantized(model, inputs):
    observed = prepare_pt2e(export(model, inputs).module(), _xnnpack_quantizer())
    observed(*inputs)
    return convert_pt2e(observed)


def lowered(model, inputs):
    return to_edge_transform_and_lower(export(model, inputs), partitioner=[XnnpackPartitioner()])


@pytest.fixture(scope="module")
def quantized_net():
    with gs.record(verify=True) as trace:
        module = quantized(*conv_net())
    return trace, module


def test_quantization_is_a_note_with_its_sqnr(quantized_net):
    (trace, module), (model, inputs) = quantized_net, conv_net()

    expected, actual = model(*inputs), module(*inputs)
    sqnr = 20 * torch.log10(expected.norm() / (expected - actual).norm())
    assert faults(trace) == []
    assert outcomes(trace)["convert_pt2e"] == "quantized"
    (note,) = notes(trace)
    assert f"(SQNR {sqnr:.1f} dB)" in note


def test_quantization_aware_training_is_no_fault():
    torch.manual_seed(0)
    model, inputs = nn.Linear(8, 4), (torch.randn(2, 8),)
    with gs.record(verify=True) as trace:
        quantizer = _xnnpack_quantizer(is_qat=True, is_per_channel=True)
        module = prepare_qat_pt2e(export(model, inputs).module(), quantizer)
        module(*inputs).sum().backward()
        torch.optim.SGD(module.parameters(), lr=0.1).step()

    assert faults(trace) == faults(trace, "stale-val") == []
    assert outcomes(trace)["prepare_qat_pt2e"] == "quantized"


def wrong_scale(module):
    node = calling(module, "aten.hardtanh").next.next
    node.update_arg(1, node.args[1] * 1.02)


def wrong_limit(module):
    calling(module, "aten.hardtanh").update_arg(2, 0.48)


@pytest.mark.parametrize(
    ("wrong", "node"), [(wrong_scale, "dequantize_per_tensor_default_4"), (wrong_limit, "hardtanh")]
)
def test_a_wrong_pass_on_a_quantized_graph_is_a_fault(quantized_net, wrong, node):
    position = random.Random(wrong.__name__).randrange(5)
    with gs.record(verify=conv_net()[1]) as trace:
        PassManager(among_right_passes(wrong, position))(copy.deepcopy(quantized_net[1]))

    assert faults(trace) == [("wrong", node)]


def test_a_rounding_flip_in_a_quantized_graph_is_none():
    def divide_instead(module):
        node = calling(module, "aten.mul")
        node.target, node.args = aten.div.Tensor, (node.args[0], 14.0)

    def round_trip(x):
        ops, grid = torch.ops.quantized_decomposed, (1.0, 0, -128, 127, torch.int8)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x * (1 / 14), *grid), *grid)

    with gs.record(verify=True) as trace:
        module = export(Apply(round_trip), (torch.arange(1700.0),)).module()
        PassManager([as_pass(divide_instead)])(module)

    assert [(c.outcome, c.error) for name, c in checks(trace) if name == "wrong"] == [("same", 1.0)]


def test_a_wrong_edge_pass_in_one_of_two_methods():
    def swap_if_any(module):
        if any("sub" in node.name for node in module.graph.nodes):
            swap_operands(module)

    with gs.record(verify=True) as trace:
        methods = {"first": export(*conv_net()), "second": export(*block())}
        to_edge(methods).transform([as_pass(swap_if_any)])

    assert faults(trace) == [("wrong", "aten_sub_tensor")]
    assert "method second" in trace.findings[-1].message


def test_a_wrong_pass_that_is_run_on_a_branch():
    def on_branches(module):
        PassManager([as_pass(swap_operands)])(module.false_graph_0)

    with gs.record(verify=True) as trace:
        program = export(Branches(), (torch.ones(3), torch.rand(3)))
        PassManager([as_pass(on_branches, "outer")])(program.graph_module)

    assert faults(trace) == [("wrong", "false_graph_0/sub")]


class TwoDelegates(nn.Module):
    """The second delegate takes a square root, which gives NaN on any but its real input."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        hidden = self.first(x).abs().cumsum(-1)
        return (self.second(hidden.sqrt()) - hidden).relu()


def two_delegates():
    torch.manual_seed(0)
    return TwoDelegates().eval(), (torch.randn(2, 8),)


def in_xnnpack(edit):
    """Puts a pass at a seeded position among XNNPACK's own, for the delegate that subtracts."""

    class Wrong(XNNPACKPass):
        def call(self, graph_module):
            if any("sub" in node.name for node in graph_module.graph.nodes):
                edit(graph_module, self.exported_program)
            return PassResult(graph_module, True)

    original = xnnpack_passes.XNNPACKPassManager.__init__

    def extended(self, *args, **kwargs):
        original(self, *args, **kwargs)
        self.passes.insert(random.Random(edit.__name__).randrange(len(self.passes)), Wrong)

    return mock.patch.object(xnnpack_passes.XNNPACKPassManager, "__init__", extended)


def swap(module, program):
    swap_operands(module)


def scale_bias(module, program):
    program.state_dict["second.bias"].data.mul_(2)


def lose_relu(module, program):
    sub = calling(module, "aten.sub")
    if not sub.meta.pop("XNN_FUSED_ACTIVATION", None):
        drop(calling(module, "aten.relu"))


@pytest.mark.parametrize(
    ("edit", "nodes"),
    [
        (swap, {"aten_sub_tensor"}),
        (scale_bias, {"p_second_bias"}),
        (lose_relu, {"aten_sub_tensor", "aten_relu_default"}),
    ],
)
def test_a_wrong_pass_inside_a_backend(edit, nodes):
    with in_xnnpack(edit), gs.record(verify=True) as trace:
        lowered(*two_delegates())

    ((step, first, *_),) = faults(trace)
    assert step == "Wrong" and first in nodes
    assert "not checked" not in {check.outcome for _, check in checks(trace)}


def test_a_stale_val_that_a_backend_is_left_with():
    def widen(module, program):
        sub = calling(module, "aten.sub")
        sub.meta["val"] = sub.meta["val"].half()

    original = xnnpack_passes.XNNPACKPassManager.transform

    def transform(self):
        program = original(self)
        if any("sub" in node.name for node in program.graph.nodes):
            PassManager([as_pass(lambda module: widen(module, program))])(program.graph_module)
        return program

    patch = mock.patch.object(xnnpack_passes.XNNPACKPassManager, "transform", transform)
    with patch, gs.record() as trace:
        lowered(*two_delegates())

    assert faults(trace, "stale-val") == [("wrong", "aten_sub_tensor")]


@pytest.fixture(scope="module")
def miscompiled():
    """Three programs in one recording, so that the runtime starts once."""
    with gs.record(verify=True) as trace:
        with mock.patch.object(op_sub, "XNNSubtract", XNNAdd):
            lowered(*two_delegates()).to_executorch()
        with in_xnnpack(swap):
            lowered(*two_delegates()).to_executorch()
        with mock.patch.object(op_add, "XNNAdd", XNNSubtract):
            model, inputs = Apply(lambda x: x + x.flip(0) * 0.1), (torch.randn(8, 8),)
            lowered(quantized(model, inputs), inputs).to_executorch()
    return trace


def test_a_backend_that_miscompiles_is_blamed_once_for_the_delegate_at_fault(miscompiled):
    assert [step for step, *_ in faults(miscompiled)] == [
        "XnnpackBackend",
        "Wrong",
        "XnnpackBackend",
    ]
    assert faults(miscompiled)[0] == ("XnnpackBackend", "aten_sub_tensor")
    first_program = [check for _, check in checks(miscompiled, "runtime")][:3]
    assert sorted(check.outcome for check in first_program) == ["differs", "differs", "same"]


def test_writes_to_a_buffer_and_an_input_are_followed_to_the_finished_program():
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.full((4,), 7.0))

        def forward(self, x, count):
            count.add_(1)
            return self.total.add_(x) * 2

    with gs.record(verify=True) as trace, torch.no_grad():
        to_edge(export(Stateful(), (torch.ones(4), torch.zeros(4)))).to_executorch()

    assert {check.outcome for _, check in checks(trace)} == {"same"}
    assert [(f.rule, f.nodes) for f in trace.findings] == [("empty-buffer", ["b_total"])]
