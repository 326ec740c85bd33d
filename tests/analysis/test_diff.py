import copy
import random

import pytest
import torch
from torch import fx, nn
from torch.export import Dim, export

import graphscope as gs
from tests.cases import models

aten = torch.ops.aten


def traced(function):
    return fx.symbolic_trace(function)


def names(nodes):
    return [node.name for node in nodes]


def shuffle_names(graph, seed=0):
    nodes = [node for node in graph.nodes if node.op != "output"]
    for node, name in zip(nodes, random.Random(seed).sample(names(nodes), len(nodes)), strict=True):
        node.name = name
        if node.op == "placeholder":
            node.target = name


@pytest.fixture(scope="module")
def llama():
    return export(*models.llama(3)).run_decompositions()


def test_swapped_operands_are_a_change():
    diff = gs.diff(traced(lambda x, y: x - y), traced(lambda x, y: y - x))
    (change,) = diff.changed
    assert change.after.name == "sub"
    assert change.fields == {"args": ("arg 0=x, arg 1=y", "arg 0=y, arg 1=x")}
    assert (diff.added, diff.removed, diff.added_edges) == ([], [], [])


def test_inputs_are_told_apart_by_position_not_by_name():
    assert not gs.diff(traced(lambda x, y: x - y), traced(lambda y, x: y - x))
    assert gs.diff(traced(lambda x, y: x - y), traced(lambda y, x: x - y))


def test_literals_that_python_calls_equal_are_a_change():
    assert gs.diff(traced(lambda x: x + 1), traced(lambda x: x + 1.0))
    assert gs.diff(traced(lambda x: x + 1), traced(lambda x: x + True))
    assert not gs.diff(traced(lambda x: x + float("nan")), traced(lambda x: x + float("nan")))


def test_following_a_replaced_input_changes_the_edge_and_not_the_node():
    diff = gs.diff(traced(lambda x: x.relu().neg()), traced(lambda x: x.sigmoid().neg()))
    assert (names(diff.removed), names(diff.added), diff.changed) == (["relu"], ["sigmoid"], [])
    assert diff.removed_edges == [("x", "relu"), ("relu", "neg")]
    assert diff.added_edges == [("x", "sigmoid"), ("sigmoid", "neg")]


def test_a_moved_edge_alone_makes_a_diff_true():
    diff = gs.diff(traced(lambda x, y: (x.neg(), x + y)), traced(lambda x, y: (y.neg(), x + y)))
    assert diff
    assert (diff.removed_edges, diff.added_edges) == ([("x", "neg")], [("y", "neg")])


def test_a_write_that_moves_past_a_read_is_a_change():
    def program(write_first):
        graph = fx.Graph()
        x = graph.placeholder("x")
        write, read = aten.relu_.default, aten.neg.default
        calls = [write, read] if write_first else [read, write]
        results = {target: graph.call_function(target, (x,)) for target in calls}
        graph.output(results[read])
        return graph

    (change,) = gs.diff(program(True), program(False)).changed
    assert change.fields == {"order": ("runs=before neg_default", "runs=after neg_default")}


def test_meta_is_a_change_but_bookkeeping_is_not():
    module = traced(lambda x: x.relu())
    before = gs.snapshot(module)
    (relu,) = module.graph.find_nodes(op="call_method", target="relu")
    relu.meta.update(seq_nr=7, debug_handle=3)
    assert not gs.diff(before, module)
    relu.meta.update(delegation_tag="tag0", layout="nhwc")
    (change,) = gs.diff(before, module).changed
    assert change.fields == {"tag": ("–", "tag0"), "meta": ("–", "layout='nhwc'")}


def test_another_shape_is_a_change_but_another_symbol_is_not():
    def program(size, dynamic=None):
        shapes = ({0: dynamic},) if dynamic else None
        return export(nn.ReLU(), (torch.randn(size),), dynamic_shapes=shapes)

    changes = gs.diff(program(2), program(3)).changed
    assert [change.fields for change in changes] == [{"type": ("f32[2]", "f32[3]")}] * 2
    assert not gs.diff(program(2, Dim("a")), program(3, Dim("b")))


def test_two_instances_of_one_model_do_not_differ():
    first, second = (export(nn.Linear(2, 2), (torch.randn(1, 2),)) for _ in range(2))
    assert not gs.diff(first, second)


def test_a_weight_edited_in_place_is_a_change():
    program = export(nn.Linear(16, 16), (torch.randn(1, 16),))
    before = gs.snapshot(program)
    with torch.no_grad():
        program.state_dict["weight"].mul_(2)
    assert [(c.after.name, *c.fields) for c in gs.diff(before, program).changed] == [
        ("p_weight", "constant")
    ]


def test_a_diff_reaches_into_branches():
    class Branches(nn.Module):
        def __init__(self, otherwise):
            super().__init__()
            self.otherwise = otherwise

        def forward(self, flag, x):
            return torch.cond(flag, lambda x: x.sin(), self.otherwise, (x,))

    inputs = (torch.tensor(True), torch.randn(2))
    diff = gs.diff(
        export(Branches(lambda x: x.cos()), inputs), export(Branches(lambda x: x.tanh()), inputs)
    )
    assert [node.path for node in diff.removed] == ["false_graph_0/cos"]
    assert [node.path for node in diff.added] == ["false_graph_0/tanh"]


def test_moving_to_the_edge_dialect_changes_nodes_without_replacing_them():
    from executorch.exir import to_edge

    program = export(nn.Sequential(nn.ReLU(), nn.Sigmoid()), (torch.randn(2),))
    diff = gs.diff(program, to_edge(program))
    assert (diff.added, diff.removed) == ([], [])
    assert [(c.after.name, c.fields["dialect"]) for c in diff.changed] == [
        ("aten_relu_default", ("aten", "edge")),
        ("aten_sigmoid_default", ("aten", "edge")),
    ]


@pytest.mark.slow
def test_a_do_nothing_export_pass_over_a_llama_has_an_empty_diff(llama):
    from executorch.exir.pass_base import ExportPass

    with gs.record() as trace:
        result = ExportPass()(llama.graph_module).graph_module
    assert trace.find("ExportPass").diff.renamed
    assert not trace.find("ExportPass").diff
    assert not gs.diff(llama.graph_module, result)


@pytest.mark.parametrize("target", [aten.sigmoid.default, aten.mm.default, aten.add.Tensor])
@pytest.mark.slow
def test_one_op_replaced_in_layer_two_of_a_llama_with_shuffled_names(llama, target):
    graph = copy.deepcopy(llama.graph)
    old = next(
        node
        for node in graph.find_nodes(op="call_function", target=target)
        if "layers.2" in str(node.meta["nn_module_stack"])
    )
    old_name = list(llama.graph.nodes)[list(graph.nodes).index(old)].name
    with graph.inserting_before(old):
        new = graph.call_function(aten.atan2.default, old.args)
    old.replace_all_uses_with(new)
    graph.erase_node(old)
    shuffle_names(graph)
    for node in graph.nodes:
        node.meta = {"val": node.meta["val"]} if "val" in node.meta else {}
    diff = gs.diff(llama.graph, graph)
    assert (names(diff.removed), names(diff.added), diff.changed) == ([old_name], [new.name], [])


def test_torch_only_gives_the_edits_in_its_docstring(recorded):
    trace, _ = recorded("torch_only")

    def edits(name):
        diff = trace.find(name).diff
        return names(diff.removed), names(diff.added), diff.changed

    assert edits("run_decompositions") == (["linear", "dropout"], ["permute", "addmm", "clone"], [])
    assert edits("remove_clones") == (["clone"], [], [])
    assert edits("ReluToClamp") == (["relu"], ["clamp_default"], [])
    assert edits("replace_pattern") == (["sigmoid", "mul"], ["silu_default"], [])


@pytest.mark.slow
def test_a_node_that_went_into_a_delegate_is_not_taken_for_a_new_one_outside(recorded):
    trace, _ = recorded("stale_tag_healthy")
    diff = trace.delegates[0].round.diff
    assert "getitem_1" in names(diff.removed)
    assert {"getitem_2", "getitem_3", "lowered_module_0/getitem_1"} <= {n.path for n in diff.added}
    assert diff.changed == []


def test_an_unread_input_is_kept_when_another_is_added():
    diff = gs.diff(traced(lambda x, unread: x.neg()), traced(lambda a, b, c: a.neg() + b))
    assert (names(diff.added), diff.removed) == (["b", "add"], [])


def test_one_replaced_op_among_a_hundred_twins_is_that_one_op():
    def fan(odd):
        return traced(lambda x: [x.neg() if number == odd else x.relu() for number in range(100)])

    diff = gs.diff(fan(None), fan(40))
    assert (names(diff.removed), names(diff.added), diff.changed) == (["relu_40"], ["neg"], [])


def test_a_default_that_is_written_out_is_no_change():
    def add(**options):
        return traced(lambda x: aten.add.Tensor(x, x, **options))

    assert not gs.diff(add(), add(alpha=1))
    assert gs.diff(add(), add(alpha=2)).changed[0].fields == {"kwargs": ("–", "alpha=2")}


def test_taking_a_programs_module_keeps_its_weights():
    with gs.record() as trace:
        export(
            nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval(), (torch.ones(2, 4),)
        ).module()
    diff = trace.find("module").diff
    assert [node.name for node in (*diff.removed, *diff.added) if node.constant] == []
    assert {row.after.constant.name for row in diff.changed if row.after.constant} >= {
        "0.weight",
        "1.running_var",
    }
