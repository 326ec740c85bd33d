"""Wrong torch.fx passes are found at their step and node; right ones are left alone."""

import random

import pytest
import torch
from torch import fx, nn
from torch.export import Dim, export
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.cases.faults import Apply
from tests.verify.stories import (
    Branches,
    among_right_passes,
    as_pass,
    aten,
    block,
    calling,
    checks,
    drop,
    faults,
    notes,
    outcomes,
    swap_operands,
)


def wrong_constant(module):
    calling(module, "aten.mul").update_arg(1, 0.25)


def nearly_right_constant(module):
    calling(module, "aten.mul").update_arg(1, 0.5005)


def makes_nan(module):
    calling(module, "aten.relu").target = aten.log.default


def drop_relu(module):
    drop(calling(module, "aten.relu"))


def edit_weight(module):
    module.linear.weight.data[0, 0] += 0.1


def insert_negation(module):
    relu = calling(module, "aten.relu")
    with module.graph.inserting_before(relu):
        relu.update_arg(0, module.graph.call_function(aten.neg.default, relu.args))


def wrong_write(module):
    calling(module, "aten.add_").target = aten.sub_.Tensor


@pytest.mark.parametrize(
    ("wrong", "nodes"),
    [
        (swap_operands, ["sub"]),
        (wrong_constant, ["mul"]),
        (nearly_right_constant, ["mul"]),
        (makes_nan, ["relu"]),
        (drop_relu, ["relu"]),
        (edit_weight, ["linear_weight", "linear"]),
        (insert_negation, ["neg_default"]),
        (wrong_write, ["add_"]),
    ],
)
def test_a_wrong_pass_among_right_ones_is_found_once(wrong, nodes):
    position = random.Random(wrong.__name__).randrange(5)
    with gs.record(verify=True) as trace:
        PassManager(among_right_passes(wrong, position))(export(*block()).module())

    assert faults(trace) == [("wrong", *nodes)]
    assert trace.find("PassManager").children[position].name == "wrong"


def verified(model, inputs, *edits, **options):
    with gs.record(verify=True) as trace:
        module = export(model, inputs, **options).module()
        PassManager([as_pass(edit, edit.__name__) for edit in edits])(module)
    return trace


def test_the_finding_gives_the_size_of_the_error():
    trace = verified(Apply(lambda x: x * 0.5), (torch.tensor([2.0, -4.0]),), wrong_constant)

    assert [finding.message for finding in trace.findings] == [
        "wrong_constant changed the results: the output differs by up to 1 (SQNR 6.0 dB). "
        "The first node that differs is mul. Its own value differs by up to 1 (SQNR 6.0 dB)."
    ]


def test_two_wrong_passes_are_two_findings():
    trace = verified(*block(), swap_operands, wrong_constant)

    assert faults(trace) == [("swap_operands", "sub"), ("wrong_constant", "mul")]


def test_a_change_that_the_same_stage_undoes_is_no_fault():
    assert faults(verified(*block(), swap_operands, swap_operands)) == []


def test_a_wrong_write_to_an_input_is_found():
    def accumulate(x):
        x.add_(1.0)
        return torch.ones(2)

    trace = verified(Apply(accumulate), (torch.zeros(2),), wrong_write)

    assert faults(trace) == [("wrong_write", "add_")]
    assert "input 0 differs by up to 2" in trace.findings[-1].message


def test_a_lifted_weight_and_a_functional_write_are_followed_on_the_bare_module():
    def subtract_from_total(module):
        calling(module, "aten.add").target = aten.sub.Tensor

    with gs.record(verify=True) as trace:
        program = export(*block()).run_decompositions()
        PassManager([as_pass(subtract_from_total)])(program.graph_module)

    assert outcomes(trace)["run_decompositions"] == "same"
    assert faults(trace) == [("wrong", "add")]
    assert "buffer total differs" in trace.findings[-1].message


def test_keyword_arguments_pytrees_and_dynamic_shapes():
    class Nested(nn.Module):
        def forward(self, pair, *, gain, shift):
            return {"y": (pair["a"] - pair["b"][0]) * gain + shift}

    pair, size = {"a": torch.rand(3), "b": [torch.rand(3)]}, {0: Dim("n")}
    shapes = {"pair": {"a": size, "b": [size]}, "shift": None, "gain": None}
    kwargs = {"shift": 2, "gain": torch.tensor(3.0)}
    trace = verified(Nested(), (pair,), swap_operands, kwargs=kwargs, dynamic_shapes=shapes)

    assert faults(trace) == [("swap_operands", "sub")]


def test_two_models_with_the_same_names_keep_their_own_inputs():
    with gs.record(verify=True) as trace:
        model = Apply(lambda x: x * 0.5)
        modules = [export(model, (torch.full((2,), x),)).module() for x in (4.0, 40.0)]
        for module in modules:
            PassManager([as_pass(wrong_constant)])(module)

    assert [check.error for name, check in checks(trace) if name == "wrong"] == [1.0, 10.0]


def test_a_users_own_step_and_an_edit_that_no_hook_saw():
    with gs.record(verify=True) as trace:
        module = export(*block()).module()
        with gs.step("mine", module):
            swap_operands(module)
        wrong_constant(module)

    assert faults(trace) == [("mine", "sub"), ("unattributed", "mul")]


@pytest.mark.parametrize("branch", ["true_graph_0", "false_graph_0"])
def test_a_fault_is_found_in_the_branch_taken_and_in_the_other(branch):
    def swap_in_branch(module):
        swap_operands(getattr(module, branch))

    trace = verified(Branches(), (torch.ones(3), torch.rand(3)), swap_in_branch)

    assert faults(trace) == [("swap_in_branch", f"{branch}/sub")]


def test_a_fault_in_a_loop_body_is_found():
    def count_down(x):
        start = (torch.tensor(0), x)
        return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 0.5), start)[1]

    def in_body(module):
        wrong_constant(module.while_loop_body_graph_0)

    trace = verified(Apply(count_down), (torch.ones(2),), in_body)

    assert faults(trace) == [("in_body", "while_loop_body_graph_0/mul")]


def test_a_mask_of_huge_values_hides_no_error():
    mask = torch.full((6, 6), torch.finfo(torch.float32).min).triu(1)
    model = Apply(lambda x: (x * 0.5 + mask).softmax(-1))

    assert faults(verified(model, (torch.randn(6, 6),), wrong_constant)) == [
        ("wrong_constant", "mul")
    ]


def test_rounding_that_a_floor_blows_up_is_no_fault():
    def divide_instead(module):
        node = calling(module, "aten.mul")
        node.target, node.args = aten.div.Tensor, (node.args[0], 7.0)

    model = Apply(lambda x: (x * (1 / 7) * 7).floor())
    trace = verified(model, (torch.arange(4000.0),), divide_instead)

    assert [(c.outcome, c.error) for _, c in checks(trace)][-1] == ("same", 1.0)


def test_cancellation_is_no_fault():
    def simplify(module):
        sub = calling(module, "aten.sub")
        sub.replace_all_uses_with(sub.args[0].args[0])
        module.graph.eliminate_dead_code()

    torch.manual_seed(0)
    trace = verified(Apply(lambda x: x + 5000.0 - 5000.0), (torch.randn(64),), simplify)

    assert outcomes(trace)["simplify"] == "same"


def test_both_runs_draw_the_same_random_numbers():
    model = Apply(lambda x: (x + torch.rand(4)) * 0.5)

    assert faults(verified(model, (torch.ones(4),), wrong_constant)) == [("wrong_constant", "mul")]


def test_running_a_model_between_steps_changes_its_state_and_is_no_fault():
    model, inputs = block()
    with gs.record(verify=True) as trace, torch.no_grad():
        module = export(model, inputs).module()
        module(*inputs)
        PassManager([as_pass(swap_operands)])(module)

    assert faults(trace) == [("wrong", "sub")]


def test_a_graph_that_cannot_run_is_not_checked():
    def break_shapes(module):
        calling(module, "aten.sub").target = aten.mm.default

    trace = verified(*block(), break_shapes)

    assert outcomes(trace)["break_shapes"] == "not checked"
    (note,) = notes(trace)
    assert note.startswith(
        "break_shapes was not checked for changed values: sub (aten.mm.default) does not run in "
        "PyTorch: RuntimeError: "
    )
    assert note.endswith("shapes cannot be multiplied (4x8 and 4x8).")


def relu_to_gelu(module):
    module.add_module("1", nn.GELU())


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: {"input_1": x}])
def test_a_symbolically_traced_module_runs_on_the_given_inputs(wrap):
    module = fx.symbolic_trace(nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.BatchNorm1d(4)))
    with gs.record(verify=wrap(torch.randn(3, 4))) as trace:
        PassManager([as_pass(relu_to_gelu)])(module)

    assert faults(trace) == [("wrong", "_1")]
    assert module.get_submodule("2").num_batches_tracked == 0


def test_without_inputs_it_says_how_to_give_them():
    with gs.record(verify=True) as trace:
        PassManager([as_pass(relu_to_gelu)])(fx.symbolic_trace(nn.Sequential(nn.ReLU(), nn.ReLU())))

    assert notes(trace) == [
        "wrong was not checked for changed values: no inputs are known for this graph; "
        "pass them as verify=inputs."
    ]


def test_given_inputs_replace_the_example_and_a_misfit_is_told():
    def record(inputs):
        with gs.record(verify=inputs) as trace:
            module = export(Apply(torch.relu), (torch.ones(2),)).module()
            PassManager([as_pass(drop_relu)])(module)
        return trace

    assert faults(record(True)) == []
    assert faults(record((-torch.ones(2),))) == [("wrong", "relu")]
    assert "fit no graph" in notes(record((torch.ones(5),)))[0]


@pytest.mark.parametrize(
    ("verify", "cause"),
    [
        ("yes", "got str"),
        (1, "got int"),
        (nn.ReLU(), "got ReLU"),
        ((), "got a tuple with no tensor in it"),
        ({0: torch.ones(1)}, "keys are not argument names"),
        ((torch.ones(1, device="meta"),), "fake or meta tensor"),
    ],
)
def test_a_senseless_verify_is_refused(verify, cause):
    with pytest.raises(gs.GraphscopeError, match=cause), gs.record(verify=verify):
        pass


def test_unset_memory_is_no_difference():
    def fill_with_zeros(module):
        calling(module, "aten.empty_like").target = aten.zeros_like.default

    model = Apply(lambda x: (x.exp().exp(), torch.empty_like(x)))

    trace = verified(model, (torch.ones(500),), fill_with_zeros)

    assert outcomes(trace)["fill_with_zeros"] == "same"
