import re
from xml.etree import ElementTree

import pytest
import torch

import graphscope as gs
from graphscope.explorer.quantization import spread
from tests.explorer.asking import ask, inspect, of_kind, sections, text


def test_an_op_shows_its_delegation_quantization_and_constants_first(saved):
    trace = saved("backend_xnnpack")
    panel = inspect(trace, trace.find("FuseActivationPass"), "aten_convolution_default")
    assert list(panel) == [
        "What this step did",
        "Delegation",
        "Quantization",
        "Constants",
        "Value",
        "Source",
        "History",
        "All meta",
    ]
    assert panel["Delegation"] == [
        ("tag", "tag0 (round 1)"),
        ("inside", "forward/lowered_module_0"),
        ("backend", "XnnpackBackend"),
    ]
    assert [role for role, _ in panel["Quantization"]] == ["input", "weight", "output"]
    assert "per channel, axis 0" in dict(panel["Quantization"])["weight"]
    assert dict(panel["Constants"])["bias"] == "0.bias\nparameter f32[8]"
    assert dict(panel["Value"])["type"] == "f32[1,8,6,6]"
    assert ("tagged", "round 1 tagging tag0") in panel["History"]


def test_a_delegates_call_shows_what_the_backend_made(saved):
    trace = saved("backend_xnnpack")
    rows = dict(inspect(trace, of_kind(trace, "round"), "executorch_call_delegate")["Delegation"])
    assert rows["delegate"] == "forward/lowered_module_0"
    assert rows["made in"] == "round 1 · XnnpackPartitioner"
    assert rows["size"].endswith(" kB, of which 648 B are weights")


def test_a_node_left_outside_shows_each_rounds_reason(saved):
    trace = saved("stale_tag_faulty")
    panel = inspect(trace, of_kind(trace, "tagging"), "aten_sigmoid_default")
    assert panel["Delegation"] == [
        ("", "Not delegated"),
        ("round 1", "not enabled precision types"),
    ]


def test_tied_weights_name_each_other(saved):
    trace = saved("constant_tied_weights")
    step = trace.steps[0]
    first, second = [node.name for node in step.after.nodes if node.constant][:2]
    assert dict(inspect(trace, step, first)["Constant"])["same storage"] == second


def test_a_changed_argument_shows_old_beside_new():
    before = torch.fx.symbolic_trace(lambda x: torch.softmax(x, 0))
    after = torch.fx.symbolic_trace(lambda x: torch.softmax(x, 1))
    panel = ask(gs.diff(before, after), "node", step=0, node={"after": "softmax"})
    assert panel["change"] == "changed"
    assert sections(panel)["Difference"] == [("arg 1", "0 → 1")]
    assert "History" not in sections(panel)


def test_a_removed_node_is_told_from_its_namesake():
    before = torch.fx.symbolic_trace(lambda x: torch.relu(x))
    after = torch.fx.symbolic_trace(lambda x: torch.tanh(x))
    list(after.graph.nodes)[1].name = "relu"
    diff = gs.diff(before, after)
    old, new = (ask(diff, "node", step=0, node={side: "relu"}) for side in ("before", "after"))
    assert (old["title"], old["change"]) == ("relu", "removed")
    assert (new["title"], new["change"]) == ("tanh", "added")


def test_per_channel_scales_show_their_range_a_plot_and_their_constant(saved):
    trace = saved("backend_xnnpack")
    step = trace.find("FuseActivationPass")
    panel = ask(trace, "node", step=step.index, node={"after": "aten_convolution_default"})
    rows = next(part["rows"] for part in panel["sections"] if part["title"] == "Quantization")
    weight = dict(rows)["weight"]
    chart, holder = [span for span in weight if isinstance(span, dict)][:2]
    assert re.fullmatch(r"0\.00\d+…0\.00\d+ \(8 values\)", chart["text"])
    assert ElementTree.fromstring(chart["svg"]).get("viewBox") == "0 0 8 28"
    assert step.after[holder["node"]["after"]].constant.shape == (8,)
    assert "zero point 0 (all 8)" in text(weight)


@pytest.mark.parametrize(
    ("given", "said", "bars"),
    [
        ((tuple(range(1, 1001)),), "1…1000 (1,000 values)\n", 64),
        ((None, ((0.5, 1.0), (0.25, 2.0)), (100, 3)), "0.25…2 (300 values)\n", 2),
        (((1.0, float("inf")),), "1…inf (2 values), not all finite", 0),
        (((1.0, float("nan"), 2.0),), "1…2 (3 values), not all finite", 0),
        ((0.125,), "0.125", 0),
    ],
)
def test_any_number_of_scales_is_one_line_and_a_small_plot(given, said, bars):
    line, *charts = spread(*given)
    assert line == said
    assert sum(chart["svg"].count("M") for chart in charts) == 2 * bars


@pytest.mark.slow
def test_history_links_to_no_step_that_changed_nothing(saved):
    trace = saved("stale_tag_in_branch")
    step = of_kind(trace, "tagging")
    linked = set()
    for node in step.after.nodes:
        panel = ask(trace, "node", step=step.index, node={"after": node.path})
        (history,) = [section for section in panel["sections"] if section["title"] == "History"]
        for _, spans in history["rows"]:
            linked |= {span["step"] for span in spans if isinstance(span, dict) and "step" in span}
    assert {trace.steps[index].changed for index in linked} == {True}


def test_a_delegate_goes_by_its_key_in_the_table_though_it_had_another_name(saved):
    trace = saved("delegate_info_one_call")
    (key,) = (delegate.key for delegate in trace.delegates if "submodule" in delegate.key)
    assert key == "forward/submodule_1/lowered_module_0"
    rows = dict(
        inspect(trace, of_kind(trace, "round"), "submodule_0/lowered_module_0")["Delegation"]
    )
    assert (rows["delegate"], rows["named here"]) == (key, "forward/submodule_0/lowered_module_0")
    preprocess = [step for step in trace.steps if step.kind == "preprocess"]
    inside = {dict(inspect(trace, step, "output")["Delegation"])["inside"] for step in preprocess}
    assert inside == {delegate.key for delegate in trace.delegates}
