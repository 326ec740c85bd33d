"""A kept step's graph is cut down by running its pass alone, and the cut invents no fault."""

import operator

import pytest
import torch
from torch import fx, nn
from torch.export import Dim, export
from torch.fx.passes.infra.pass_base import PassBase, PassResult

import graphscope as gs
from graphscope.experiments.rerun.rerun import rerun
from graphscope.experiments.shrink.pass_cut import smallest_pass_cut
from tests.cases import questions
from tests.experiments.programs import Calls, aten, four_layer_program, retarget


class Edit(PassBase):
    """A pass that calls `edit` on its graph."""

    def __init__(self, edit):
        self.edit = edit

    def call(self, module):
        self.edit(module.graph)
        module.recompile()
        return PassResult(module, True)


def kept_edit(module, inputs, edit):
    with gs.record(keep="Edit", verify=inputs) as trace:
        Edit(edit)(module)
    return trace.find("Edit")._kept


def kept_edit_of(model, inputs, edit, **options):
    return kept_edit(export(model, inputs, **options).module(), inputs, edit)


def kept_in_edge(model, inputs, edit):
    from executorch.exir import to_edge

    edge = to_edge(export(model, inputs))
    with gs.record(keep="Edit", verify=inputs) as trace:
        edge.transform([Edit(edit)])
    return trace.find("Edit")._kept


def ops_in(shrunk):
    calls = [node for node in shrunk.call.module.graph.nodes if node.op.startswith("call_")]
    return [node.name for node in calls if node.target is not operator.getitem]


def tanh_to_sigmoid(graph):
    retarget(graph, aten.tanh.default, aten.sigmoid.default)


def kept_of_four_layers(edit):
    program = four_layer_program()
    return kept_edit(program.module(), program.example_inputs[0], edit)


def test_wrong_values_are_cut_to_their_op_with_an_input_that_a_seed_gives():
    kept = kept_of_four_layers(tanh_to_sigmoid)
    before, random_state = str(kept.call.module.graph), torch.get_rng_state()
    shrunk = smallest_pass_cut(kept)
    assert (ops_in(shrunk), shrunk.fault.rule) == (["tanh"], "values-changed")
    assert (shrunk.trials, shrunk.stopped) == (3, "smallest found")
    assert shrunk.tensors == {"linear": "torch.randn(2, 4)"} and not shrunk.needs_real_values
    assert str(kept.call.module.graph) == before
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.manual_seed(0)
    assert torch.equal(shrunk.call.inputs.args[0], torch.randn(2, 4))


@pytest.mark.slow
def test_an_exception_in_an_edge_pass_is_cut_to_its_two_ops():
    with pytest.raises(Exception, match="FoldRelu"), gs.record(keep="FoldReluIntoClamp") as trace:
        questions.deep_crash()
    shrunk = smallest_pass_cut(trace.find("FoldReluIntoClamp")._kept)
    assert ops_in(shrunk) == ["aten_relu_default_1", "aten_clamp_default_3"]
    assert shrunk.fault.cause.type_name == "TypeError" and shrunk.trials < 10
    shrunk.call.program.validate()
    assert shrunk.call.program.module()(torch.full((2, 8), 9.0))[0].max() == 6


def test_a_module_of_a_plain_fx_graph_gets_random_weights():
    def drop_norm(graph):
        (norm,) = graph.find_nodes(op="call_module", target="1")
        norm.replace_all_uses_with(norm.args[0])
        graph.erase_node(norm)

    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.ReLU())
    nn.init.constant_(model[1].weight, 1234.5)
    shrunk = smallest_pass_cut(kept_edit(fx.symbolic_trace(model), (torch.randn(2, 4),), drop_norm))
    assert shrunk.tensors == {
        "_0": "torch.randn(2, 4)",
        "1.weight": "torch.rand(4) + 0.5",
        "1.bias": "torch.rand(4)",
    }
    assert shrunk.call.module.get_parameter("1.weight").max() < 1.5


def clamp_at_thirty(graph):
    for node in graph.find_nodes(op="call_function", target=aten.clamp.default):
        node.args = (node.args[0], -30, 30)


def test_a_fault_that_needs_large_values_gets_large_random_ones():
    model = Calls(lambda _, x: (x * 2).clamp(-50, 50))
    inputs = (torch.linspace(-40, 40, 8),)
    shrunk = smallest_pass_cut(kept_edit_of(model, inputs, clamp_at_thirty))
    assert shrunk.tensors == {"mul": "torch.randn(8) * 1e2"}


def test_a_fault_that_needs_the_very_values_says_so():
    def shift_the_bound(graph):
        graph.find_nodes(op="call_function", target=aten.eq.Scalar)[0].update_arg(1, 0.5)

    model = Calls(lambda _, x: (x * 2 == 0.25).float())
    shrunk = smallest_pass_cut(kept_edit_of(model, (torch.tensor([0.125, 3]),), shift_the_bound))
    assert (ops_in(shrunk), shrunk.needs_real_values, shrunk.tensors) == (["eq"], True, {})
    assert shrunk.call.inputs.args[0].tolist() == [0.25, 6]


def test_a_stale_val_is_cut_down_and_a_dynamic_size_stays_dynamic():
    def sum_keeps_dim(graph):
        node = graph.find_nodes(op="call_function", target=aten.sum.dim_IntList)[0]
        node.args = (*node.args, True)

    model = Calls(lambda _, x: x.sin().sum(1).cos())
    kept = kept_edit_of(model, (torch.randn(3, 4),), sum_keeps_dim, dynamic_shapes=({0: Dim("n")},))
    shrunk = smallest_pass_cut(kept, rules={"stale-val"})
    assert (ops_in(shrunk), shrunk.fault.rule) == (["sum_1"], "stale-val")
    (given,) = shrunk.call.module.graph.find_nodes(op="placeholder")
    assert isinstance(given.meta["val"].shape[0], torch.SymInt)


@pytest.mark.slow
def test_a_cut_keeps_the_write_to_a_buffer_that_the_pass_loses():
    from tests.cases.faults import Decay

    def keep_the_old_state(graph):
        output = graph.output_node()
        output.args = ((next(iter(graph.nodes)), *output.args[0][1:]),)

    shrunk = smallest_pass_cut(kept_in_edge(Decay(False), (torch.randn(4),), keep_the_old_state))
    assert ops_in(shrunk) == ["aten_add_tensor"] and shrunk.fault is not None
    assert shrunk.call.program.graph_signature.buffers_to_mutate == {"aten_add_tensor": "h"}
    assert shrunk.call.program.state_dict["h"].tolist() != [1, 1, 1, 1]


def test_an_op_that_writes_is_not_left_to_write_to_an_input():
    def out_of_place(new):
        return lambda graph: retarget(graph, aten.relu_.default, new)

    model = Calls(lambda _, x: (x * 2).relu_().sin())
    kept = kept_edit_of(model, (torch.randn(8),), out_of_place(aten.abs.default))
    shrunk = smallest_pass_cut(kept)
    assert ops_in(shrunk) == ["mul", "relu_"]
    fixed = rerun(shrunk.call, Edit(out_of_place(aten.relu.default)))
    assert [check.outcome for check in fixed.recording.checks if check.kind == "values"] == ["same"]


@pytest.mark.slow
def test_an_op_keeps_all_the_quantizes_that_arms_pass_folds_into_it(monkeypatch):
    from executorch.backends.arm._passes import FoldAndAnnotateQParamsPass as Fold

    from tests.cases import arm

    fold = Fold.call

    def fold_with_a_wrong_scale(self, module):
        result = fold(self, module)
        for node in result.graph_module.graph.nodes:
            if "sub" in node.name and node.meta.get("input_qparams"):
                first = node.meta["input_qparams"][0]
                node.meta["input_qparams"][0] = first._replace(scale=first.scale * 2)
        return result

    torch.manual_seed(0)
    model = Calls(lambda _, x: (x.tanh() - x.sigmoid()).abs())
    with monkeypatch.context() as patch:
        patch.setattr(Fold, "call", fold_with_a_wrong_scale)
        with gs.record(keep=Fold.__name__) as trace:
            arm.lower_to_tosa(model, (torch.randn(4, 8),))
        (step,) = {finding.step for finding in trace.findings if finding.step.name == Fold.__name__}
        shrunk = smallest_pass_cut(step._kept, rules={"values-changed"})
    kinds = [name.removeprefix("quantized_decomposed_")[:8] for name in ops_in(shrunk)]
    assert kinds == ["dequanti", "dequanti", "aten_sub", "quantize"]
    fixed = rerun(shrunk.call)
    assert [check.outcome for check in fixed.recording.checks if check.kind == "values"] == ["same"]


@pytest.mark.slow
def test_a_fault_in_a_branch_is_cut_out_of_that_branch():
    def in_every_branch(graph):
        for module in graph.owning_module.modules():
            if isinstance(module, fx.GraphModule):
                tanh_to_sigmoid(module.graph)

    def forward(_, x):
        return torch.cond(x.sum() > 0, lambda v: v.sin().tanh().exp(), torch.cos, (x,)).relu()

    shrunk = smallest_pass_cut(kept_edit_of(Calls(forward), (torch.ones(4),), in_every_branch))
    assert (ops_in(shrunk), shrunk.tensors) == (["tanh"], {"sin": "torch.rand(4) + 0.5"})


def test_a_graph_without_inputs_or_types_is_still_cut():
    def refuse_tanh(graph):
        if graph.find_nodes(op="call_method", target="tanh"):
            raise ValueError("no tanh")

    with pytest.raises(ValueError, match="no tanh"), gs.record(keep="Edit") as trace:
        Edit(refuse_tanh)(fx.symbolic_trace(lambda x: x.sin().tanh().cos()))
    assert ops_in(smallest_pass_cut(trace.find("Edit")._kept)) == ["tanh"]


def test_the_search_does_not_slide_to_a_fault_that_only_a_cut_has():
    def edit(graph):
        """It is wrong on a tanh of a sine, and on a cosine of an input, which the model lacks."""
        for node in graph.nodes:
            source = node.all_input_nodes[0] if node.all_input_nodes else node
            if node.target is aten.tanh.default and source.target is aten.sin.default:
                node.target = aten.sigmoid.default
            if node.target is aten.cos.default and source.op == "placeholder":
                node.target = aten.exp.default

    model = Calls(lambda _, x: x.sin().tanh().cos())
    assert ops_in(smallest_pass_cut(kept_edit_of(model, (torch.ones(2),), edit))) == ["sin", "tanh"]


def test_a_correct_pass_gets_a_cut_that_it_still_changes():
    def relu_to_clamp(graph):
        for node in graph.find_nodes(op="call_function", target=aten.relu.default):
            node.target, node.args = aten.clamp.default, (node.args[0], 0)

    shrunk = smallest_pass_cut(kept_of_four_layers(relu_to_clamp))
    assert (ops_in(shrunk), shrunk.fault) == (["relu"], None)
    assert shrunk.analysis.changed(0)


@pytest.mark.gaps
def test_the_limit_and_an_interrupt_give_the_best_cut_so_far():
    calls = []

    def edit(graph):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        tanh_to_sigmoid(graph)

    kept = kept_of_four_layers(tanh_to_sigmoid)
    limited = smallest_pass_cut(kept, max_trials=1)
    assert (limited.stopped, limited.trials, limited.needs_real_values) == ("trial limit", 1, True)

    kept = kept_of_four_layers(edit)
    calls.clear()
    interrupted = smallest_pass_cut(kept)
    assert (interrupted.stopped, ops_in(interrupted)) == ("interrupted", ["tanh"])
