"""Values inside Arm's and Cortex-M's passes, where PyTorch cannot run the graphs as they are."""

from unittest import mock

import pytest
import torch
from torch import nn

import graphscope as gs
from graphscope.analysis.facts.coverage import coverage
from tests.cases import RELEASE, arm, questions
from tests.cases.missed import Unary
from tests.verify.stories import checks

pytestmark = pytest.mark.slow


class Attention(nn.Module):
    """Pools, tables, a resize, sums and matrix products."""

    def forward(self, x):
        y = nn.functional.max_pool2d(x, 2, 2)
        y = nn.functional.avg_pool2d(torch.cat([y.sigmoid() * y, y.tanh() - y], 2), 2, 2)[:, :, 1:]
        y = nn.functional.interpolate(y, scale_factor=2.0).flatten(2)
        return ((y @ y.transpose(1, 2)).softmax(-1) @ y).mean(1)


def attention():
    torch.manual_seed(0)
    return Attention(), (torch.randn(1, 4, 8, 8),)


def faults(trace):
    return [finding for finding in trace.findings if finding.severity != "note"]


@pytest.mark.parametrize(
    ("lower", "model"),
    [
        (arm.lower_to_tosa, arm.small_mobilenet),
        (arm.lower_to_tosa, attention),
        (arm.lower_to_cortex_m, arm.small_mobilenet),
    ],
)
def test_every_changing_step_is_checked_and_none_is_blamed(lower, model):
    with gs.record(verify=True) as trace:
        lower(*model())
    checked, changing, reasons = coverage(trace._analysis)
    assert (faults(trace), set(reasons)) == ([], set()) and changing > 20
    assert f"Values were checked in {checked} of {changing} changing steps." in str(trace.summary)
    by_reference = [c.description for _, c in checks(trace, "runtime") if "TOSA" in c.part]
    if lower is arm.lower_to_tosa:
        assert by_reference == ["its TOSA graph: the results are identical"]
    else:
        assert by_reference == []


def lower_to_int16(model, inputs):
    from executorch.backends.arm import quantizer as arm_quantizer
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import to_edge_transform_and_lower

    spec = TosaCompileSpec("TOSA-1.0+INT+int16")
    quantizer = arm_quantizer.TOSAQuantizer(spec)
    quantizer.set_global(arm_quantizer.get_symmetric_a16w8_quantization_config())
    program = torch.export.export(questions._quantize(model, inputs, quantizer), inputs)
    with gs.record(verify=True) as trace:
        to_edge_transform_and_lower(program, partitioner=[TOSAPartitioner(spec)])
    return trace


class LargeSums(nn.Module):
    """With positive int16 values, the sums of the convolution and the product pass 2**31."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(256, 16, 3)
        nn.init.uniform_(self.conv.weight, 0.5, 1)

    def forward(self, x):
        y = self.conv(x).flatten(2)
        return y.transpose(1, 2) @ y


def test_int16_sums_have_48_bits_and_agree_with_the_reference_model():
    torch.manual_seed(0)
    trace = lower_to_int16(LargeSums(), (torch.rand(1, 256, 4, 4),))
    assert trace.findings == []
    assert [check.detail for _, check in checks(trace, "runtime")] == ["the results are identical"]


def test_an_int16_table_may_interpolate_but_not_compute_another_function():
    from executorch.backends.arm._passes.insert_table_ops import TableOps
    from executorch.exir.dialects._ops import ops

    inputs = (torch.linspace(-20, 20, 301).view(1, -1),)
    (note,) = lower_to_int16(Unary(torch.sin), inputs).findings
    assert note.severity == "note" and "only approximates" in note.message
    with mock.patch.dict(TableOps.unary_table_ops, {ops.edge.aten.sin.default: torch.cos}):
        trace = lower_to_int16(Unary(torch.sin), inputs)
    assert [finding.step.name for finding in faults(trace)] == ["InsertTableOpsPass"]


def test_a_wrong_scale_in_a_tosa_graph_is_pinned_on_its_pass():
    with gs.record(verify=True) as trace:
        questions.arm_wrong_constant()
    assert [(f.step.name, f.nodes) for f in faults(trace)] == [
        ("RoundScalePass", ["tosa_rescale_default"])
    ]
    with gs.record(verify=True) as control:
        questions.arm_wrong_constant_control()
    assert faults(control) == []


def test_a_wrong_folded_scale_is_pinned_on_its_pass():
    from executorch.backends.arm._passes import FoldAndAnnotateQParamsPass as Fold

    fold = Fold.call

    def doubling(self, module):
        result = fold(self, module)
        linear = next(n for n in result.graph_module.graph.nodes if n.name == "aten_linear_default")
        (args,) = linear.meta["output_qparams"].values()
        linear.meta["output_qparams"] = {0: args._replace(scale=2 * args.scale)}
        return result

    with mock.patch.object(Fold, "call", doubling), gs.record(verify=True) as trace:
        arm.lower_to_cortex_m(*arm.small_mobilenet())
    (finding,) = faults(trace)
    assert (finding.step.name, finding.nodes) == (Fold.__name__, ["aten_linear_default"])


def test_a_wrongly_serialized_graph_is_caught_by_the_reference_model():
    from executorch.backends.arm.operators import op_tosa_rescale

    compute = op_tosa_rescale._compute_multiplier_and_shift

    def halved(scales, *others, **options):
        return compute([scale / 2 for scale in scales], *others, **options)

    patched = mock.patch.object(op_tosa_rescale, "_compute_multiplier_and_shift", halved)
    with patched, gs.record(verify=True) as trace:
        questions.arm_wrong_constant_control()
    (finding,) = faults(trace)
    assert (
        finding.step.name == "TOSABackend" and "TOSA reference model disagrees" in finding.message
    )


def test_passes_outside_any_stage_are_judged_together():
    module = torch.fx.symbolic_trace(lambda x: x * 2 * 3)
    _, first, second, _ = module.graph.nodes
    with gs.record(verify=(torch.ones(2),)) as trace:
        for name, node, factor in (("begin", first, 1), ("finish", second, 6), ("break", first, 5)):
            with gs.step(name, module):
                node.update_arg(1, factor)
    assert [finding.step.name for finding in faults(trace)] == ["break"]


def test_a_custom_op_runs_through_its_registered_kernel():
    @torch.library.custom_op("graphscope_tests::scale", mutates_args=())
    def scale(x: torch.Tensor, by: float) -> torch.Tensor:
        return x * by

    scale.register_fake(lambda x, by: torch.empty_like(x))
    module = torch.fx.symbolic_trace(lambda x: torch.ops.graphscope_tests.scale.default(x, 2.0))
    with gs.record(verify=(torch.ones(2),)) as trace, gs.step("triple", module):
        list(module.graph.nodes)[1].update_arg(1, 3.0)
    assert [(f.rule, f.step.name) for f in faults(trace)] == [("values-changed", "triple")]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 1)

    def forward(self, x):
        return self.conv(x) + x


def test_an_int16_convolution_before_an_add_is_not_rescaled():
    torch.manual_seed(0)
    trace = lower_to_int16(Residual(), (torch.randn(1, 2, 4, 4),))
    # ExecuTorch 1.6 has mended it.
    expected = ["RewriteConvPass"] if RELEASE < (1, 6) else []
    assert [finding.step.name for finding in faults(trace)] == expected
