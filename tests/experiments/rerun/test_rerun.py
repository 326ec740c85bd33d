"""A pass's author keeps its input, and tries fixes on it."""

import contextvars
import functools
import operator

import pytest
import torch
from executorch.exir import to_edge
from torch import fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.experiments.rerun.passes import (
    ScaleWeights,
    SubToAdd,
    Swap,
    errors,
    to_edge_program,
    traced,
)

X = torch.tensor([[1.0, -2.0, 3.0, 0.5]])


@pytest.fixture(scope="module")
def wrong():
    with gs.record(keep="SubToAdd") as trace:
        to_edge_program(X).transform([SubToAdd()])
    return trace


def test_the_finding_says_what_to_keep(wrong):
    (finding,) = wrong.findings
    assert finding.keep == "SubToAdd"
    assert 'gs.record(keep="SubToAdd")' in finding.advice


def test_a_rerun_shows_the_fault_again_and_a_fix_mends_it_any_number_of_times(wrong):
    step = wrong.find("SubToAdd")
    for _ in range(2):
        again = step.rerun()
        assert [each.name for each in again.steps] == ["SubToAdd"]
        assert not gs.diff(step.after, again.steps[0].after)
        assert [found.message for found in again.findings] == [wrong.findings[0].message]

        fixed = step.rerun(SubToAdd(alpha=-1))
        assert fixed.findings == []
        assert [check.outcome for check in fixed.checks] == ["same"]
        assert [node.name for node in fixed.steps[0].diff.added] == ["aten_add_tensor"]


def test_the_step_of_a_rerun_is_kept_too(wrong):
    fixed = wrong.find("SubToAdd").rerun(SubToAdd(alpha=-1)).steps[0]
    assert errors(fixed.rerun()) == []
    assert errors(fixed.rerun(SubToAdd(alpha=2))) == [("values-changed", "SubToAdd")]


def test_a_class_gets_the_arguments_of_the_kept_pass(wrong):
    class Negated(SubToAdd):
        def __init__(self, alpha):
            super().__init__(-alpha)

    class Needy(SubToAdd):
        def __init__(self, table): ...

    step = wrong.find("SubToAdd")
    assert [check.outcome for check in step.rerun(Negated).checks] == ["same"]
    with pytest.raises(gs.GraphscopeError, match="Needy needs the argument 'table'"):
        step.rerun(Needy)
    with pytest.raises(gs.GraphscopeError, match="not a str"):
        step.rerun("Negated")


def test_what_a_new_pass_raises_is_a_finding(wrong):
    def unfinished(module):
        raise NotImplementedError("later")

    assert errors(wrong.find("SubToAdd").rerun(unfinished)) == [("pass-raised", "unfinished")]


def test_live_gives_a_fresh_program_and_its_inputs(wrong):
    step = wrong.find("SubToAdd")
    program, inputs = step.live()
    weight, bias = program.state_dict["linear.weight"], program.state_dict["linear.bias"]
    assert torch.equal(inputs[0], X)
    torch.testing.assert_close(program.module()(*inputs), X @ weight.T + bias - X)

    weight.data.zero_()
    inputs[0].zero_()
    program.graph.output_node().args = ((),)
    again, inputs = step.live()
    assert again.state_dict["linear.weight"].any()
    assert torch.equal(inputs[0], X)
    assert not gs.diff(step.before, gs.snapshot(again))


def test_a_rerun_inside_a_recording_is_no_part_of_it(wrong):
    with gs.record() as trace:
        wrong.find("SubToAdd").rerun()
        Swap(torch.sin, torch.cos)(traced(lambda x: torch.sin(x)))
    assert [step.name for step in trace.steps] == ["Swap"]


def test_a_pass_that_edits_weights_gets_a_copy_of_the_program_that_it_holds():
    with gs.record(keep=ScaleWeights) as trace:
        program = to_edge_program(X).exported_program()
        ScaleWeights(program, 2.0)(program.graph_module)
    doubled = program.state_dict["linear.weight"].clone()
    step = trace.find("ScaleWeights")

    assert errors(step.rerun()) == [("values-changed", "ScaleWeights")]
    assert errors(step.rerun(ScaleWeights(program, 3.0))) == [("values-changed", "ScaleWeights")]
    assert errors(step.rerun(ScaleWeights(program, 1.0))) == []
    assert torch.equal(program.state_dict["linear.weight"], doubled)
    assert torch.equal(step.live()[0].state_dict["linear.weight"], doubled / 2)


def test_a_pass_keeps_no_state_from_one_rerun_to_the_next():
    class OnlyOnce(Swap):
        def call(self, graph_module):
            self.seen.append(graph_module.graph.output_node().name)
            return super().call(graph_module) if len(self.seen) == 1 else None

    once = OnlyOnce(torch.sin, torch.cos)
    once.seen = []
    with gs.record(verify=(X,), keep="OnlyOnce") as trace:
        once(traced(lambda x: torch.sin(x)))
    assert [trace.steps[0].rerun().steps[0].changed for _ in range(2)] == [True, True]
    assert once.seen == ["output"]


def test_a_function_that_closes_over_the_graph_works_on_the_copy():
    module = traced(lambda x: torch.sin(torch.sin(x)))
    first = next(iter(module.graph.find_nodes(op="call_function", target=torch.sin)))

    def retarget(graph_module, new):
        first.target = new
        graph_module.recompile()
        return PassResult(graph_module, True)

    with gs.record(verify=(X,), keep="retarget") as trace:
        PassManager([functools.partial(retarget, new=torch.cos)])(module)
    first.target = torch.tanh
    assert errors(trace.find("retarget").rerun()) == [("values-changed", "retarget")]
    assert first.target is torch.tanh


def test_a_pass_has_its_context_variables_again_and_the_notebook_keeps_its_own():
    setting, cell = contextvars.ContextVar("setting"), contextvars.ContextVar("cell")
    seen = []

    def reading(module):
        seen.append((setting.get(), cell.get(), torch.is_grad_enabled()))

    def lower():
        setting.set("int8")
        with torch.no_grad():
            Swap(torch.sin, torch.cos)(traced(lambda x: x + 1))

    cell.set(1)
    with gs.record(keep="Swap") as trace:
        lower()
    setting.set("float")
    cell.set(2)
    trace.steps[0].rerun(reading)
    assert seen == [("int8", 2, False)]
    assert (setting.get(), torch.is_grad_enabled()) == ("float", True)


def test_a_transformer_and_a_block_can_be_replaced():
    class Doubling(fx.Transformer):
        def call_function(self, target, args, kwargs):
            return super().call_function(operator.add, (args[0], args[0]), {})

    class Same(fx.Transformer): ...

    module = traced(lambda x: x * x)
    with gs.record(verify=(X,), keep=["Doubling", "by hand"]) as trace:
        Doubling(module).transform()
        with gs.step("by hand", module):
            pass
    assert errors(trace.find("Doubling").rerun()) == [("values-changed", "Doubling")]
    assert errors(trace.find("Doubling").rerun(Same)) == []
    assert errors(trace.find("by hand").rerun(Doubling(module))) == [("values-changed", "Doubling")]
    with pytest.raises(gs.GraphscopeError, match="by hand is a block of code"):
        trace.find("by hand").rerun()


def test_a_pass_that_is_wrong_only_on_a_later_batch_is_rerun_on_that_batch():
    class DropRelu(PassBase):
        def call(self, graph_module):
            return Swap(torch.ops.aten.relu.default, torch.ops.aten.abs.default).call(graph_module)

    with gs.record(data=[(X.abs(),), (X,)], keep="DropRelu") as trace:
        DropRelu()(torch.export.export(torch.nn.ReLU(), (X.abs(),)).graph_module)
    step = trace.find("DropRelu")
    assert torch.equal(step.live()[1][0], X)
    assert "on batch 2 of data=" in step.rerun().findings[0].message

    def right_on_that_batch_alone(module):
        (relu,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default)
        relu.target = torch.ops.aten.threshold.default
        relu.args = (*relu.args, 0.0, 0.0)
        with module.graph.inserting_before(relu):
            mask = module.graph.call_function(torch.ops.aten.ne.Scalar, (relu.args[0], 2.0))
            masked = module.graph.call_function(torch.ops.aten.mul.Tensor, (relu.args[0], mask))
        relu.update_arg(0, masked)

    (finding,) = step.rerun(right_on_that_batch_alone).findings
    assert (finding.severity, finding.rule) == ("error", "values-changed")


def test_a_fault_that_a_later_pass_undoes_is_only_a_note_in_a_rerun():
    class Undo(Swap): ...

    passes = [Swap(torch.sin, torch.cos), Undo(torch.cos, torch.sin)]
    with gs.record(verify=(X,), keep="Swap") as trace:
        PassManager(passes)(traced(lambda x: torch.sin(x)))
    (finding,) = trace.find("Swap").rerun().findings
    assert errors(trace) == []
    assert (finding.rule, finding.severity) == ("values-changed", "note")


def test_a_pass_that_fixes_a_dynamic_size_does_not_fix_it_for_the_next_try():
    def reading_the_size(module):
        (x,) = module.graph.find_nodes(op="placeholder")
        sizes.append(str(x.meta["val"].shape[0]))
        int(x.meta["val"].shape[0])

    sizes = []
    dynamic = ({0: torch.export.Dim.AUTO},)
    with gs.record(keep="Swap") as trace:
        program = torch.export.export(torch.nn.ReLU(), (X.T,), dynamic_shapes=dynamic)
        Swap(torch.sin, torch.cos)(program.graph_module)
    trace.find("Swap").rerun(reading_the_size)
    trace.find("Swap").rerun(reading_the_size)
    reading_the_size(program.graph_module)
    assert len(set(sizes)) == 1
    assert sizes[0].startswith("s")


def test_a_class_is_set_up_as_the_recorded_pass_was():
    class Optional(SubToAdd):
        def __init__(self, fast=False):
            super().__init__(1 if fast else -1)

    with gs.record(keep=Optional) as trace:
        to_edge_program(X).transform([Optional(fast=True)])
    assert errors(trace.find("Optional").rerun(Optional)) == [("values-changed", "Optional")]


def test_a_fix_that_leaves_the_graph_alone_is_the_same(wrong):
    again = wrong.find("SubToAdd").rerun(lambda module: None)
    assert [(check.outcome, check.detail) for check in again.checks] == [
        ("same", "the graph is unchanged, so it was not run")
    ]


def test_the_copy_of_a_model_with_keywords_takes_its_inputs():
    class Keywords(torch.nn.Module):
        def forward(self, x, *, gain):
            return x * gain["a"]

    with gs.record(keep="Swap") as trace:
        program = torch.export.export(Keywords(), (X,), {"gain": {"a": X + 1}})
        Swap(torch.sin, torch.cos)(program.graph_module)
        Swap(torch.sin, torch.cos)(program.module())
    lifted, unlifted = [step for step in trace.steps if step.kept]
    copy, inputs = lifted.live()
    assert torch.equal(copy.module()(*inputs), X * (X + 1))
    copy, inputs = unlifted.live()
    assert torch.equal(copy(*inputs), X * (X + 1))


def test_a_fault_that_needs_a_signature_to_show_is_rerun_with_one():
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(1, 4))

        def forward(self, x):
            self.total.add_(x)
            return x * 2

    class DropWrite(PassBase):
        def call(self, graph_module):
            output = graph_module.graph.output_node()
            written, result = output.args[0]
            output.args = ((written.args[0], result),)
            graph_module.graph.eliminate_dead_code()
            return PassResult(graph_module, True)

    with gs.record(keep=DropWrite) as trace:
        to_edge(torch.export.export(Counter(), (X,))).transform([DropWrite()])
    step = trace.find("DropWrite")
    assert ("lost-mutation", "DropWrite") in errors(trace)
    assert errors(step.rerun()) == errors(trace)
    assert errors(step.rerun().steps[0].rerun()) == errors(trace)
    assert step.rerun(Swap(torch.sin, torch.cos)).findings == []
