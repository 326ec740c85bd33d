"""Faults that show after `to_executorch`: in the memory plan, or only in the runtime."""

import re
from importlib.metadata import version

import pytest
import torch
from executorch.backends.xnnpack.operators import op_abs
from executorch.backends.xnnpack.serialization.xnnpack_graph_schema import XNNNegate
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from torch import nn
from torch.export import Dim, export

import graphscope as gs
from tests.cases import missed
from tests.cases.missed import Unary
from tests.verify.stories import Total, checks

pytestmark = pytest.mark.slow
NEED_A_RUN = ("channels_last_cat", "gelu_mode_ignored")
MENDED_IN_1_6 = ("depthwise_dim_order", "gelu_mode_ignored", "full_like_loses_dtype")
IS_1_6 = version("executorch").startswith("1.6.")


def faults(lower, verify=False):
    with gs.record(verify=verify) as trace:
        lower()
    return [finding for finding in trace.findings if finding.severity != "note"]


@pytest.mark.parametrize("name", missed.EXPECTED)
def test_each_fault_is_pinned_on_its_step_and_node_and_its_control_is_silent(name):
    assert faults(missed.CASES[f"{name}_control"], verify=True) == []
    if IS_1_6 and name in MENDED_IN_1_6:
        assert faults(missed.CASES[name], verify=True) == []
        return
    (finding,) = faults(missed.CASES[name], name in NEED_A_RUN)
    expected = missed.EXPECTED[name]
    assert expected["step"] in (
        finding.step.name,
        finding.step.parent.name if finding.step.parent else "",
    )
    assert re.search(expected["op"], finding.nodes[0])


def test_a_refusal_is_an_error_with_the_whole_message_on_the_failing_instruction():
    model = missed.Binary(lambda x, y: (x.sin() * y).cos())
    images = (*missed._images(torch.channels_last), *missed._images(torch.contiguous_format))
    refusal, *_ = faults(lambda: missed._lower_and_run(model, images), verify=True)
    assert (refusal.severity, refusal.nodes) == ("error", ["aten_mul_tensor"])
    assert "tensors_have_same_dim_order" in refusal.message and "0x12" in refusal.message


def test_a_kernel_that_the_wheel_lacks_is_not_checked():
    with gs.record(verify=True) as trace:
        to_edge(export(Unary(lambda x: x.sort()[0]), (torch.ones(3),))).to_executorch()
    (note,) = (finding for finding in trace.findings if finding.rule == "values-changed")
    assert note.severity == "note" and "not found" in note.message


def test_the_first_op_that_differs_is_named_among_others():
    joined = missed.Binary(lambda x, y: torch.cat([x.sin(), y * y], 1).tanh().relu())
    images = missed._images(torch.channels_last, 2)
    (finding,) = faults(lambda: missed._lower_and_run(joined, images), verify=True)
    assert finding.nodes == ["aten_cat_default"]


def test_the_first_op_that_differs_is_named_inside_a_delegate(monkeypatch):
    monkeypatch.setattr(op_abs, "XNNAbs", XNNNegate)
    model, x = Unary(lambda x: x.sigmoid().abs().neg()), torch.linspace(-4, 4, 64)
    (finding,) = faults(lambda: missed._lower_and_run(model, (x,), xnnpack=True), verify=True)
    assert (finding.step.name, finding.nodes) == ("XnnpackBackend", ["aten_abs_default"])


def test_a_planner_that_puts_everything_at_one_offset():
    class Stacking(MemoryPlanningPass):
        def run(self, module, signature=None):
            result = super().run(module, signature)
            for node in module.graph.nodes:
                if "sin" in node.name or "cos" in node.name:
                    node.meta["spec"].mem_offset = 0
            return result

    program = export(Unary(lambda x: x.sin() + x.cos()), (torch.ones(8),))
    config = ExecutorchBackendConfig(memory_planning_pass=Stacking())
    (finding,) = faults(lambda: to_edge(program).to_executorch(config))
    assert (finding.rule, finding.step.name) == ("memory-overlap", "Stacking")
    assert {"aten_sin_default", "aten_cos_default"} <= set(finding.nodes)


def test_loops_views_and_buffers_do_not_overlap():
    from functorch.experimental.control_flow import map as map_

    class Looping(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, xs):
            rows = map_(lambda x, y: (x + y).sin(), xs.cos(), xs[0].exp())
            self.total.add_(rows.sum(0) + xs.view(4, 3).sum(1))
            return torch.cond(xs.sum() > 0, torch.tanh, torch.neg, (rows,)) + self.total

    assert faults(lambda: to_edge(export(Looping(), (torch.ones(3, 4),))).to_executorch()) == []


def test_a_derived_size_with_a_maximum_is_not_capped():
    shapes = ({0: 2 * Dim("half", max=8)},)
    assert not faults(
        lambda: to_edge(export(nn.ReLU(), (torch.ones(6),), dynamic_shapes=shapes)).to_executorch()
    )


def test_memory_that_the_app_supplies_is_no_error():
    def lower(**options):
        planner = MemoryPlanningPass(**options)
        config = ExecutorchBackendConfig(
            memory_planning_pass=planner, emit_mutable_buffer_names=True
        )
        to_edge(export(Total(), (torch.ones(4),))).to_executorch(config)

    with gs.record(verify=True) as trace:
        lower(alloc_mutable_buffers=False)
        lower(alloc_graph_input=False, alloc_graph_output=False)
    assert [(check.outcome, check.detail) for _, check in checks(trace, "runtime")] == [
        ("not checked", "the app must supply the memory of total"),
        ("same", "the results are identical"),
    ]
    assert [finding.severity for finding in trace.findings] == ["note"]
