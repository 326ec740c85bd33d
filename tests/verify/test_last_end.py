"""The last end: the finished program, in the runtime, against the eager model."""

import pytest
import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack._passes import XNNPACKPassManager
from executorch.backends.xnnpack._passes.convert_to_linear import ConvertToLinearPass
from executorch.backends.xnnpack.operators import op_abs
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.serialization.xnnpack_graph_schema import XNNNegate
from executorch.exir import to_edge
from executorch.exir.passes.quantize_io_pass import QuantizeOutputs
from torch import nn
from torch.export import Dim, export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from graphscope.execute import substitutes
from tests.cases import RELEASE, arm, ends, lowerings
from tests.cases.missed import Binary, Unary
from tests.verify.stories import Total, calling, checks, drop
from tests.verify.test_arm import attention

pytestmark = pytest.mark.slow
X = ends.random(2, 4)


def faults(trace):
    found = (finding for finding in trace.findings if finding.severity != "note")
    return [finding for finding in found if finding.rule != "not-delegated"]


def last_ends(trace):
    return [check for _, check in checks(trace, "final")]


@pytest.mark.parametrize("with_data", [False, True])
def test_each_fault_is_pinned_once_and_its_control_is_silent(with_data):
    names = ["odd_length", "state_read_too_late"]
    names.append("channels_last_call" if with_data else "state_starts_empty")
    data = [batch for name in names for batch in ends.data(name)] if with_data else None
    with gs.record(verify=True, data=data) as trace:
        for name in names:
            ends.CASES[name]()
    if RELEASE >= (1, 6) and with_data:
        names.remove("channels_last_call")

    found = sorted(faults(trace), key=lambda finding: finding.step.index)
    assert len(found) == len(names)
    for name, finding in zip(names, found, strict=True):
        rule, step, node = ends.EXPECTED[name]
        assert (finding.rule, finding.step.name) == (rule, step) and node in finding.nodes
    assert [check.outcome for check in last_ends(trace)][: len(names)] == ["differs"] * len(names)

    controls = [f"{name}_control" for name in names]
    data = [batch for name in controls for batch in ends.data(name)] if with_data else None
    with gs.record(verify=True, data=data) as trace:
        for name in controls:
            ends.CASES[name]()
    assert faults(trace) == []
    assert {check.outcome for check in last_ends(trace)} == {"same"}


def test_state_that_starts_as_zeros_is_healthy_even_if_the_model_has_run_since():
    with gs.record(verify=True) as trace:
        ends.lower(export(ends.Cache(0.0), (torch.tensor([0]), torch.ones(1, 3))))
        model = Total()
        program = export(model, (X[0],))
        model(X[0])
        ends.lower(program)
        methods = {
            "add": export(Binary(torch.Tensor.add_), (X + 1, X)),
            "sum": export(Total(), (X[0],)),
        }
        to_edge(methods).to_executorch()

    assert faults(trace) == []
    assert [(check.method, check.outcome, check.inputs) for check in last_ends(trace)] == [
        (None, "same", "the example and 2 other calls"),
        (None, "same", "the example and 2 other calls"),
        ("add", "same", "the example"),
        ("sum", "same", "the example and 2 other calls"),
    ]


def test_a_delegate_that_is_wrong_only_on_the_users_data(monkeypatch):
    monkeypatch.setattr(op_abs, "XNNAbs", XNNNegate)
    with gs.record(data=[(X,)]) as trace:
        program = export(Unary(lambda x: x.abs().sigmoid()), (-X.abs(),))
        ends.lower(program, partitioners=[XnnpackPartitioner()])

    (finding,) = faults(trace)
    assert (finding.step.name, finding.nodes) == ("XnnpackBackend", ["aten_abs_default"])
    assert "given batch 1 of data=" in finding.message


def test_a_pass_of_a_backend_that_is_wrong_only_on_the_users_data(monkeypatch):
    class DropAbs(ConvertToLinearPass):
        def call(self, module):
            drop(calling(module, "aten.abs"))
            return super().call(module)

    begin = XNNPACKPassManager.__init__
    monkeypatch.setattr(
        XNNPACKPassManager, "__init__", lambda self, ep, **_: begin(self, ep, [DropAbs])
    )
    with gs.record(data=[(X,)]) as trace:
        program = export(Unary(lambda x: x.sin().abs().sigmoid()), (X.abs().clamp(max=3),))
        ends.lower(program, partitioners=[XnnpackPartitioner()])

    (finding,) = faults(trace)
    assert (finding.step.name, finding.nodes[0]) == ("DropAbs", "aten_abs_default")


def test_a_fault_in_steps_that_pytorch_cannot_run_is_found_by_the_runtime(monkeypatch):
    def without_cosine(node):
        chosen = substitute(node)
        return chosen._replace(function=None) if "cos" in str(node.target) else chosen

    substitute = substitutes.substitute
    monkeypatch.setattr("graphscope.execute.freeze.substitute", without_cosine)
    with gs.record(verify=True) as trace:
        program = export(Unary(lambda x: x.sin().exp()), (X,))
        with gs.step("turn", program):
            calling(program.graph_module, "aten.sin").target = torch.ops.aten.cos.default
            program.graph_module.recompile()
        to_edge(program).to_executorch()

    (finding,) = faults(trace)
    assert finding.step.name == "turn"
    assert finding.message.startswith("Some step from turn to to_executorch changed the results")


def test_a_kernel_that_is_wrong_from_the_second_call_on(monkeypatch):
    def tangent_for_sine(node):
        chosen = substitute(node)
        is_final = node.target is torch.ops.aten.sin.out
        return chosen._replace(function=lambda x, **_: x.tan()) if is_final else chosen

    class Wavy(Total):
        def forward(self, x):
            result = self.total.sin() + x.exp()
            self.total.add_(x)
            return result

    substitute = substitutes.substitute
    monkeypatch.setattr("graphscope.execute.freeze.substitute", tangent_for_sine)
    with gs.record(verify=True) as trace:
        to_edge(export(Wavy(), (X[0],))).to_executorch()

    ((_, check),) = checks(trace, "runtime")
    assert (check.inputs, check.first) == ("a second call", "aten_sin_default")


def test_the_rounding_of_a_backends_passes_adds_up_on_other_calls_too():
    model, (image,) = attention()
    with gs.record(data=[(image.flip(1),), (image * 0.9,)]) as trace:
        arm.lower_to_tosa(model, (image,))

    assert faults(trace) == []
    assert [(check.outcome, check.inputs) for check in last_ends(trace)] == [
        ("quantized", "2 batches of data=")
    ]


def test_a_sum_of_a_million_terms_is_only_rounded():
    shapes = ({1: Dim("terms", min=2, max=1_000_000)},)
    with gs.record(verify=True) as trace:
        ends.lower(export(Unary(lambda x: x.var(1)), (X.abs() + 1,), dynamic_shapes=shapes))

    assert faults(trace) == []
    assert last_ends(trace)[0].inputs == "the example and 3 other calls"


def test_where_the_runtime_lacks_the_backend_the_last_graph_stands_in():
    with gs.record(verify=True) as trace:
        ends.lower(export(nn.Linear(4, 3), (X,)), partitioners=[VulkanPartitioner()])

    (check,) = last_ends(trace)
    assert (check.outcome, check.in_pytorch) == ("same", True)
    assert "this is the last graph that runs in PyTorch, since VulkanBackend" in check.detail


def test_the_accuracy_of_a_quantized_program_is_that_on_its_calibration():
    torch.manual_seed(0)
    model, batches = nn.Linear(4, 3), [(ends.random(2, 4) * 9 + step,) for step in range(3)]
    with gs.record(verify=True) as trace:
        observed = prepare_pt2e(export(model, (X,)).module(), lowerings._xnnpack_quantizer())
        for batch in batches:
            observed(*batch)
        quantized = convert_pt2e(observed)
        ends.lower(export(quantized, (X,)), partitioners=[XnnpackPartitioner()])
        edge = to_edge(export(quantized, (X,)))
        edge = edge.transform([QuantizeOutputs(edge, [0])])
        edge.to_backend(XnnpackPartitioner()).to_executorch()

    exact, actual = (torch.cat([each(*batch) for batch in batches]) for each in (model, quantized))
    expected = 20 * (exact.norm() / (exact - actual).norm()).log10().item()
    assert faults(trace) == []
    assert len(last_ends(trace)) == 2
    for check in last_ends(trace):
        assert (check.outcome, check.inputs) == ("quantized", "3 calibration batches")
        assert check.sqnr == pytest.approx(expected, abs=0.5)
