import json

import pytest
import torch
from torch import fx, nn
from torch.export import export

import graphscope as gs


@pytest.fixture(scope="module")
def snapshot():
    return gs.snapshot(export(nn.Sequential(nn.Linear(8, 4), nn.ReLU()), (torch.randn(2, 8),)))


def test_a_node_tells_its_operator_type_and_neighbours(snapshot):
    linear = snapshot["linear"]
    assert (linear.op, linear.target) == ("call_function", "aten.linear.default")
    assert (linear.type, linear.tag, linear.quant) == ("f32[2,4]", None, ())
    assert linear.args == ("input", "p_0_weight", "p_0_bias")
    assert [node.name for node in linear.users] == ["relu"]
    weight = linear.inputs[1].constant
    assert (weight.kind, weight.name, weight.shape) == ("parameter", "0.weight", (4, 8))
    assert repr(linear) == "<Node linear aten.linear.default f32[2,4]>"
    assert repr(snapshot) == "<Snapshot 6 nodes>"


def test_meta_is_plain_and_cannot_be_edited(snapshot):
    meta = snapshot["linear"].meta
    assert "stack_trace" in json.loads(json.dumps(meta))
    with pytest.raises(TypeError, match="cannot be edited"):
        meta["x"] = 1


def test_an_unknown_node_is_answered_with_near_names(snapshot):
    assert "linear" in snapshot
    assert "liner" not in snapshot
    with pytest.raises(gs.GraphscopeError, match="no node named 'liner'; did you mean 'linear'"):
        snapshot["liner"]


def test_the_text_is_fx_code_under_the_signature(snapshot):
    assert snapshot.to_text().splitlines() == [
        "graph:",
        "    # in  p_0_weight: parameter 0.weight",
        "    # in  p_0_bias: parameter 0.bias",
        "    # in  input: user_input",
        "    # out relu: user_output",
        "    p_0_weight: f32[4,8] = input()  # parameter 0.weight",
        "    p_0_bias: f32[4] = input()  # parameter 0.bias",
        "    input: f32[2,8] = input()",
        "    linear: f32[2,4] = aten.linear.default(input, p_0_weight, p_0_bias)",
        "    relu: f32[2,4] = aten.relu.default(linear)",
        "    return [relu]",
    ]


def test_networkx_and_graphviz_get_the_same_graph(snapshot):
    graph = snapshot.to_networkx()
    assert list(graph.successors("linear")) == ["relu"]
    assert graph.nodes["relu"]["type"] == "f32[2,4]"
    assert snapshot.to_graphviz().source.count("->") == graph.number_of_edges() == 5


def test_an_svg_is_returned_and_written(snapshot, tmp_path):
    text = snapshot.to_svg(tmp_path / "graph.svg")
    assert 'data-node="relu"' in text
    assert (tmp_path / "graph.svg").read_text(encoding="utf-8") == text
    with pytest.raises(gs.GraphscopeError, match="pass 'auto' or 'all'"):
        snapshot.to_svg(expand="some")


def test_a_snapshot_does_not_follow_later_edits():
    module = fx.symbolic_trace(lambda x: x.relu())
    before = gs.snapshot(module)
    module.graph.find_nodes(op="call_method", target="relu")[0].target = "neg"
    assert before["relu"].target == "relu"


@pytest.mark.parametrize("call", [gs.snapshot, gs.show, lambda x: gs.diff(x, x)])
@pytest.mark.parametrize("thing", [nn.Linear(2, 2), torch.ones(2), None])
def test_what_is_no_graph_is_refused_with_what_to_pass(call, thing):
    with pytest.raises(gs.GraphscopeError, match=r"(?i)pass "):
        call(thing)


def test_a_delegate_is_a_subgraph_whose_nodes_have_paths(recorded):
    snapshot = gs.snapshot(recorded("stale_tag_healthy")[1])
    inner = snapshot.subgraphs["lowered_module_1"]
    node = inner["aten_sigmoid_default"]
    assert node.path == "lowered_module_1/aten_sigmoid_default"
    assert snapshot[node.path] == inner[node.path] == node
    assert [user.path for user in node.users] == ["lowered_module_1/aten_mul_tensor"]
