"""`step.values` gives a node's tensors on both sides of a kept step."""

import pytest
import torch
from torch import nn
from torch.fx.passes.infra.pass_base import PassBase, PassResult

import graphscope as gs
from tests.experiments.rerun.value_passes import (
    Edit,
    Function,
    append,
    aten,
    drop,
    kept,
    named,
    retarget,
)

X = torch.tensor([-1.0, 2.0])


def listed(values):
    return [None if value is None else value.tolist() for value in values]


@pytest.fixture(scope="module")
def dropped_relu():
    return kept(lambda x: x.relu() * 3, X, drop("relu"))


def test_a_node_has_its_tensor_on_both_sides(dropped_relu):
    assert listed(dropped_relu.values("mul")) == [[0, 6], [-3, 6]]
    assert listed(dropped_relu.values(dropped_relu.after["mul"])) == [[0, 6], [-3, 6]]


def test_a_removed_node_has_no_value_after(dropped_relu):
    assert listed(dropped_relu.values("relu")) == [[0, 2], None]


def test_an_added_node_has_no_value_before():
    step = kept(lambda x: x.relu() * 3, X, append("relu", aten.neg.default))
    assert listed(step.values(step.diff.added[0])) == [None, [0, -2]]


def test_the_tensors_are_the_callers_own(dropped_relu):
    for tensor in dropped_relu.values("x"):
        tensor.zero_()
    assert listed(dropped_relu.values("x")) == [[-1, 2], [-1, 2]]


def test_a_rerun_has_values_too(dropped_relu):
    again = dropped_relu.rerun(Edit(retarget("relu", aten.abs.default)))
    assert listed(again.steps[0].values("mul")) == [[0, 6], [3, 6]]


def test_an_unknown_path_is_an_error_with_near_names(dropped_relu):
    with pytest.raises(gs.GraphscopeError, match="no node named 'rellu'; did you mean 'relu'"):
        dropped_relu.values("rellu")
    with pytest.raises(gs.GraphscopeError, match="a node's path or a Node, not 3"):
        dropped_relu.values(3)


def test_a_name_that_went_to_another_node_does_not_pair_them():
    def edit(module):
        drop("neg")(module)
        named(module, "neg_1").name = "neg"

    step = kept(lambda x: (-x).abs().add(1).neg(), X, edit)
    assert listed(step.values("neg")) == [[-2, -3], [-2, -3]]
    assert listed(step.values(step.before["neg"])) == [[1, -2], None]


def test_a_new_node_is_paired_with_the_last_of_those_that_it_replaced():
    def fuse(module):
        mul, add = named(module, "mul"), named(module, "add")
        with module.graph.inserting_after(add):
            add.replace_all_uses_with(module.graph.call_function(aten.neg.default, mul.args[:1]))
        module.graph.eliminate_dead_code()

    step = kept(lambda x: (x * 2 + 1).abs(), X, fuse)
    assert listed(step.values("neg_default")) == [[-1, 5], [1, -2]]
    assert listed(step.values("add")) == [[-1, 5], [1, -2]]
    assert listed(step.values("mul")) == [[-2, 4], None]


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.ones(2))

    def forward(self, x):
        self.count.add_(1)
        return (x * self.count).relu_().max(0)


def test_later_writes_in_place_do_not_reach_a_value():
    step = kept(Counter(), X, retarget("relu_", aten.neg_.default))
    assert listed(step.values("b_count")) == [[1, 1], [1, 1]]
    assert listed(step.values("mul")) == [[-2, 4], [-2, 4]]
    assert listed(step.values("relu_")) == [[0, 4], [2, -4]]
    assert [listed(results) for results in step.values("max_1")] == [[4, 1], [2, 0]]


def test_a_node_in_a_branch_has_values_whichever_branch_is_taken():
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x.relu(), lambda x: x.abs(), (x,))

    step = kept(choose, X, lambda module: retarget("relu", aten.neg.default)(module.true_graph_0))
    assert listed(step.values("true_graph_0/relu")) == [[0, 2], [1, -2]]
    assert listed(step.values("false_graph_0/abs_1")) == [[1, 2], [1, 2]]
    with pytest.raises(gs.GraphscopeError, match="it names a subgraph"):
        step.values("true_graph_0")


def test_a_step_that_raised_has_values_before():
    step = kept(lambda x: x.relu(), X, lambda module: 1 / 0)
    assert listed(step.values("relu")) == [[0, 2], None]


def test_a_graph_that_fails_has_values_up_to_there_and_then_says_why():
    step = kept(lambda x: x.relu() * 3, X, append("relu", aten.view.default, [5]))
    assert listed(step.values("relu")) == [[0, 2], [0, 2]]
    why = r"mul has no value after Edit: view_default .* shape '\[5\]' is invalid"
    with pytest.raises(gs.GraphscopeError, match=why):
        step.values("mul")


class NegateRelu(PassBase):
    def call(self, module):
        retarget("relu", torch.neg)(module)
        module.recompile()
        return PassResult(module, True)


def test_a_graph_of_torch_compile_has_the_values_of_the_real_call():
    def backend(module, inputs):
        return NegateRelu()(module).graph_module

    torch.compiler.reset()
    with gs.record(keep="NegateRelu") as trace:
        torch.compile(Function(lambda x: torch.relu(x) * 3), backend=backend)(X)
    assert listed(trace.find("NegateRelu").values("mul")) == [[0, 6], [3, -6]]
