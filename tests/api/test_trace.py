import subprocess
import sys

import pytest
import torch
from torch import fx, nn
from torch.export import export

import graphscope as gs


def has(target):
    return lambda snapshot: any(node.target == target for node in snapshot.nodes)


def test_steps_form_a_tree_in_call_order(recorded):
    trace, _ = recorded("torch_only")
    assert [step.index for step in trace.steps] == list(range(len(trace.steps)))
    for step in trace.steps:
        assert all(child.parent is step and child.index > step.index for child in step.children)
    clamp = trace.find("ReluToClamp")
    assert repr(clamp) == f"<Step {clamp.index} pass ReluToClamp: +1 −1>"
    assert trace.find("export").before is None


def test_find_prefers_the_step_that_changed_something():
    module = fx.symbolic_trace(lambda x: x.relu())
    with gs.record() as trace:
        for target in ("relu", "neg"):
            with gs.step("retarget", module):
                list(module.graph.nodes)[1].target = target
    assert trace.find("retarget").index == 1
    assert trace.find("retarget").diff.changed[0].fields == {"target": ("relu", "neg")}


def test_find_suggests_near_names(recorded):
    with pytest.raises(
        gs.GraphscopeError, match="no step named 'ReluTo'; did you mean 'ReluToClamp'"
    ):
        recorded("torch_only")[0].find("ReluTo")


def test_a_trace_with_no_steps_says_what_is_recorded():
    with pytest.warns(RuntimeWarning, match="records.*torch.compile") as told, gs.record() as trace:
        nn.Linear(2, 2)(torch.ones(2))
    assert [each.filename for each in told] == [__file__]
    assert "torch.compiler.reset()" in str(trace.summary)
    assert trace.steps == trace.findings == trace.delegates == trace.constants == []
    assert "no steps" in repr(trace)
    with pytest.raises(gs.GraphscopeError, match=r"records torch\.export"):
        trace.find("export")


def test_a_trace_can_be_read_while_it_is_recorded():
    with gs.record() as trace:
        program = export(nn.Linear(2, 2), (torch.ones(2),))
        early = trace.find("export")
        program.run_decompositions()
    assert early is trace.steps[0]
    assert trace.find("run_decompositions").changed


def test_first_gives_the_step_after_which_a_test_is_true(recorded):
    trace, _ = recorded("torch_only")
    assert trace.first(has("aten.clamp.default")).name == "ReluToClamp"
    assert trace.first(has("aten.addmm.default")).name == "run_decompositions"
    assert trace.first(has("aten.linear.default")).name == "export"
    assert trace.first(has("aten.tanh.default")) is None


def test_two_snapshots_of_one_trace_are_compared_across_the_steps_between(recorded):
    trace, _ = recorded("torch_only")
    diff = gs.diff(trace.find("remove_clones").before, trace.find("replace_pattern").after)
    assert [node.name for node in diff.removed] == ["clone", "sigmoid", "mul", "relu"]
    assert [node.name for node in diff.added] == ["silu_default", "clamp_default"]


def test_a_step_is_not_taken_for_a_graph(recorded):
    with pytest.raises(gs.GraphscopeError, match=r"pass a Snapshot, such as step\.after"):
        gs.snapshot(recorded("torch_only")[0].steps[0])


@pytest.mark.slow
def test_the_culprit_is_added_to_the_users_own_exception(recorded):
    _, error = recorded("stale_tag_faulty")
    assert type(error) is Exception
    assert "restore_provenance" in "".join(error.__notes__)


def test_delegates_are_listed_with_their_rounds(recorded):
    trace, _ = recorded("stale_tag_healthy")
    assert [(d.key, d.backend, d.round.name) for d in trace.delegates] == [
        ("forward/lowered_module_0", "XnnpackBackend", "XnnpackDynamicallyQuantizedPartitioner"),
        ("forward/lowered_module_1", "XnnpackBackend", "XnnpackPartitioner"),
    ]


@pytest.mark.parametrize("case", ["delegate_info_one_call", "delegate_info_two_calls"])
def test_a_delegate_in_a_branch_has_a_key_of_its_own(recorded, case):
    delegates = recorded(case)[0].delegates
    assert {d.key: (d.size, d.info["sha256"][:8]) for d in delegates} == {
        "forward/lowered_module_0": (16, "dbf404a2"),
        "forward/submodule_1/lowered_module_0": (33, "a4c19eba"),
    }
    assert "aten.sin.default" in str(delegates[0].info["ops"])


@pytest.mark.slow
def test_each_method_has_its_own_delegates(recorded):
    keys = [delegate.key for delegate in recorded("multi_method")[0].delegates]
    assert sorted(keys) == ["decode/lowered_module_0", "encode/lowered_module_0"]


@pytest.mark.slow
def test_an_op_left_outside_is_listed_with_the_backends_words(recorded):
    (row,) = recorded("ceil_mode_refused")[0].not_delegated
    assert (row.name, row.target) == ("aten_avg_pool2d_default", "aten.avg_pool2d.default")
    assert row.reasons == ["ceil mode is not supported"]
    (row,) = recorded("constant_per_partition")[0].not_delegated
    assert (row.name, row.reasons) == (
        "aten_cumsum_default",
        ["the partitioner has no config for this operator"],
    )


def test_constants_tell_who_took_them_and_what_they_share(recorded):
    first, second = sorted(recorded("constant_per_partition")[0].constants, key=lambda c: c.path)
    assert (first.name, first.kind, first.size) == ("linear.weight", "parameter", 256)
    assert (first.delegate, second.delegate) == (
        "forward/lowered_module_0",
        "forward/lowered_module_1",
    )
    assert first.shared_with == ["lowered_module_1/p_linear_weight_copy_0"]
    assert first.readers == ["lowered_module_0/aten_linear_default"]


def test_lists_display_as_tables_in_which_text_stays_text():
    module = nn.Module()
    module.register_buffer("<b>table", torch.ones(2))
    graph = fx.Graph()
    graph.output(graph.get_attr("<b>table"))
    module = fx.GraphModule(module, graph)
    with gs.record() as trace, gs.step("nothing", module):
        pass
    assert "&lt;b&gt;table" in trace.constants._repr_html_()
    assert trace.delegates._repr_html_() == "<p>Delegates: none.</p>"


def test_importing_graphscope_imports_no_heavy_library():
    heavy = "{'torch', 'networkx', 'ipywidgets', 'pygraphviz'}"
    code = f"import sys, graphscope; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
