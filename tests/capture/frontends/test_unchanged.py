"""Real lowerings go on after a skipped pass, as they get the kind of result that they expect."""

import pytest
import torch
from executorch import exir
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch.export import export

import graphscope as gs
from tests.capture.small import Apply
from tests.cases import arm, lowerings

pytestmark = pytest.mark.slow
X = torch.linspace(-1, 1, 4)


def skipped(trace):
    return {step.name for step in trace.steps if step.skipped}


def test_xnnpack_keeps_its_activations_without_the_pass_that_fuses_them():
    with gs.skip("FuseActivationPass"):
        unrecorded = lowerings.backend_xnnpack_float().buffer
    with gs.record() as trace, gs.skip("FuseActivationPass"):
        assert lowerings.backend_xnnpack_float().buffer == unrecorded
    last_pass = trace.find("XnnpackBackend").children[-1]
    assert [node.target for node in last_pass.after.nodes].count("aten.relu.default") == 2
    assert skipped(trace) == {"FuseActivationPass"}


def test_executorch_goes_on_without_its_functions():
    names = {
        "constant_prop_pass",
        "lift_constant_tensor_pass",
        "remove_unused_parameters_pass",
        "weights_to_outputs_pass",
        "unsafe_remove_auto_functionalized_pass",
        "insert_write_back_for_buffers_pass",
        "dead_code_elimination_pass",
        "external_constants_pass",
        "untimely",
    }

    def untimely(module):
        raise AssertionError

    def lower():
        edge = exir.to_edge(constant_prop_pass(export(Apply(torch.sin), (X,))))
        config = exir.ExecutorchBackendConfig(passes=[untimely], external_constants=True)
        return edge.to_executorch(config).buffer

    with gs.skip(*names):
        unrecorded = lower()
    with gs.record() as trace, gs.skip(*names):
        assert lower() == unrecorded
    assert skipped(trace) == names


def test_a_pass_on_a_program_gives_the_program_back():
    class Raises(exir.pass_base.ExportedProgramPassBase):
        def call(self, program):
            raise AssertionError

    edge = exir.to_edge(export(Apply(torch.sin), (X,)))
    with gs.skip("Raises"):
        program = edge.transform([Raises()]).exported_program()
        assert Raises().call(program).exported_program is program
    assert torch.equal(program.module()(X), X.sin())


def test_a_pass_of_arms_is_skipped():
    with gs.record() as trace, gs.skip("RemoveNoopPass"):
        arm.lower_to_tosa(Apply(torch.sigmoid), (X,), "FP")
    assert skipped(trace) == {"RemoveNoopPass"}


def test_a_quantizer_that_annotates_nothing_leaves_the_model_in_float():
    phases = "annotate", "XNNPACKQuantizer.transform_for_annotation", "validate"
    functions = "_fuse_conv_bn_", "_fold_conv_bn_qat", "constant_fold", "DuplicateDQPass"
    with gs.record() as trace, gs.skip(*phases, *functions):
        program = lowerings._export_quantized(nn.Linear(4, 2), (X,), lowerings._xnnpack_quantizer())
    calls = [str(node.target) for node in program.graph.nodes if node.op == "call_function"]
    assert calls == ["aten.linear.default"]
    assert trace.find("annotate").skipped
    assert len(skipped(trace)) == 7


@pytest.mark.usefixtures("afresh")
def test_aot_autograd_goes_on_without_a_users_joint_pass_and_compiler():
    def on_joint(module, inputs):
        raise AssertionError

    def compiler(module, inputs):
        raise AssertionError

    x = X.clone().requires_grad_()
    with aot_config.patch(joint_custom_pass=on_joint), gs.skip("on_joint", "compiler"):
        torch.compile(lambda x: x.sin(), backend=aot_autograd(fw_compiler=compiler))(
            x
        ).sum().backward()
    assert torch.allclose(x.grad, X.cos())
