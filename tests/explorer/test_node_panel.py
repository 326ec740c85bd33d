import torch

import graphscope as gs
from tests.explorer.asking import ask, inspect, of_kind, sections


def test_an_op_shows_its_delegation_quantization_and_constants_first(recorded):
    trace, _ = recorded("backend_xnnpack")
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
    assert ("tagged", "round 1 · XnnpackPartitioner tag0") in panel["History"]


def test_a_delegates_call_shows_what_the_backend_made(recorded):
    trace, _ = recorded("backend_xnnpack")
    rows = dict(inspect(trace, of_kind(trace, "round"), "executorch_call_delegate")["Delegation"])
    assert rows["delegate"] == "forward/lowered_module_0"
    assert rows["made in"] == "round 1 · XnnpackPartitioner"
    assert rows["size"].endswith(" kB")


def test_a_node_left_outside_shows_each_rounds_reason(recorded):
    trace, _ = recorded("stale_tag_faulty")
    panel = inspect(trace, of_kind(trace, "tagging"), "aten_sigmoid_default")
    assert panel["Delegation"] == [
        ("", "Not delegated"),
        ("round 1", "not enabled precision types"),
    ]


def test_tied_weights_name_each_other(recorded):
    trace, _ = recorded("constant_tied_weights")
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
