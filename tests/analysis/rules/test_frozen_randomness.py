import pytest
import torch
import torch.nn.functional as F

from tests.analysis.rules import pipelines as p

pytestmark = pytest.mark.slow

RULE = "frozen-randomness"


def noisy():
    return p.exported(lambda _, x: (x + torch.randn(2, 4) * 2).sin())


def fold(module, node):
    module.register_buffer("folded", torch.ones(2, 4))
    with module.graph.inserting_before(node):
        constant = module.graph.get_attr("folded")
    constant.meta["val"] = node.meta["val"]
    node.replace_all_uses_with(constant)
    module.graph.erase_node(node)


def fold_the_draw(module):
    fold(module, *p.calls(module, "randn"))


def fold_the_scaled_draw(module):
    fold(module, *p.calls(module, "mul"))
    module.graph.erase_node(*p.calls(module, "randn"))


def fold_and_leave_the_draw_unused(module):
    fold(module, *p.calls(module, "mul"))


def retarget_to_zeros(module):
    (draw,) = p.calls(module, "randn")
    draw.target = p.op(module, "zeros")


def inline_a_number(module):
    (add,) = p.calls(module, "add")
    (mul,) = p.calls(module, "mul")
    (draw,) = p.calls(module, "randn")
    add.update_arg(1, 0.37)
    module.graph.erase_node(mul)
    module.graph.erase_node(draw)


def draw_again(module):
    (constant,) = [node for node in module.graph.nodes if node.target == "folded"]
    with module.graph.inserting_before(constant):
        draw = module.graph.call_function(p.op(module, "randn"), ([2, 4],))
    constant.replace_all_uses_with(draw, propagate_meta=True)
    module.graph.erase_node(constant)


@p.each_flow()
def test_the_folding_pass_is_found_in_any_pipeline(flow, seed):
    trace = p.record(flow, noisy(), p.edits_around(retarget_to_zeros, seed=seed))
    assert p.blamed(trace) == [(RULE, "retarget_to_zeros")]


@pytest.mark.parametrize(
    "fault", [fold_the_draw, fold_the_scaled_draw, fold_and_leave_the_draw_unused, inline_a_number]
)
def test_every_way_to_freeze_a_draw_is_found(fault):
    trace = p.record(p.under_pass_manager, noisy(), p.edits_around(fault, seed=3))
    assert p.blamed(trace) == [(RULE, fault.__name__)]


def test_a_draw_that_is_put_back_in_time_is_no_fault():
    edits = p.edits_around(fold_the_draw, draw_again, seed=2)
    assert p.faults(p.record(p.under_pass_manager, noisy(), edits)) == []


def test_a_draw_frozen_inside_a_branch_is_found():
    def model(_, x):
        return torch.cond(x.sum() > 0, lambda x: x + torch.randn(2, 4), lambda x: x.cos(), (x,))

    def freeze_in_branch(module):
        retarget_to_zeros(module.true_graph_0)

    (finding,) = p.faults(p.record(p.under_pass_manager, p.exported(model), [freeze_in_branch]))
    assert (finding.rule, finding.nodes) == (RULE, ["true_graph_0/randn"])


def test_ops_that_are_random_only_in_training_may_be_folded():
    def model(m, x):
        attended = F.scaled_dot_product_attention(m.w, m.w, m.w)
        return x + F.dropout(attended, 0.5, training=False)

    def fold_dropout(module):
        fold(module, *p.calls(module, "dropout"))
        module.graph.erase_node(*p.calls(module, "attention"))

    program = p.exported(model, w=torch.ones(2, 4))
    assert p.faults(p.record(p.under_pass_manager, program, [fold_dropout])) == []


def test_decomposing_and_delegating_a_draw_is_no_fault():
    program = p.exported(lambda _, x: F.dropout(x, 0.5, training=True) + torch.rand_like(x))
    assert p.faults(p.record(p.in_a_backend, program, [p.remake_calls])) == []


def test_removing_a_dropout_freezes_nothing():
    def remove_dropout(module):
        (dropout,) = p.calls(module, "dropout")
        dropout.replace_all_uses_with(dropout.args[0])
        module.graph.erase_node(dropout)

    program = p.exported(lambda _, x: F.dropout(x.sin(), 0.5, training=True).cos())
    assert p.faults(p.record(p.under_pass_manager, program, [remove_dropout]), RULE) == []
