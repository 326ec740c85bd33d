import pytest
import torch

import graphscope as gs
from graphscope.model import Recording
from tests.analysis.rules.pipelines import exported
from tests.cases import lowerings, models


def story(history):
    return [(event.kind, event.step.name) for event in history.events]


def test_a_node_is_followed_to_its_end(recorded):
    trace, _ = recorded("torch_only")
    history = trace.history("export", "dropout")
    assert story(history) == [
        ("created", "export"),
        ("replaced", "run_decompositions"),
        ("removed", "remove_clones"),
    ]
    assert history.events[-1].detail == "its users now read addmm"


def test_a_fused_node_descends_from_all_of_its_parts(recorded):
    trace, _ = recorded("torch_only")
    history = trace.history("replace_pattern", "silu_default")
    assert [node.name for node in history.origins] == ["sigmoid", "mul"]
    assert history.created_by.name == "replace_pattern"


def test_a_decomposed_node_owes_nothing_to_what_it_absorbs_later(recorded):
    trace, _ = recorded("torch_only")
    history = trace.history("run_decompositions", "addmm")
    assert [node.name for node in history.origins] == ["linear"]
    assert trace.history(0, "linear").events[1].detail == "by addmm"


def test_a_removed_node_has_a_history_too(recorded):
    trace, _ = recorded("torch_only")
    step = trace.find("ReluToClamp")
    (relu,) = step.diff.removed
    assert story(trace.history(step, relu))[-1] == ("replaced", "ReluToClamp")


def test_history_goes_into_the_delegate(recorded):
    trace, _ = recorded("backend_xnnpack_float")
    assert story(trace.history("export", "relu"))[:5] == [
        ("created", "export"),
        ("changed", "OpReplacePass"),
        ("tagged", "XnnpackPartitioner"),
        ("delegated", "XnnpackPartitioner"),
        ("fused", "FuseActivationPass"),
    ]


def test_history_crosses_quantization_and_a_second_export(recorded):
    trace, _ = recorded("stale_tag_healthy")
    history = trace.history(-1, "lowered_module_0/aten_linear_default")
    assert [node.name for node in history.origins] == ["linear"]
    assert history.created_by.index == 0
    assert "annotated" in [event.kind for event in history.events]


def test_a_convolution_tells_of_the_batch_norm_that_it_absorbed(recorded):
    trace, _ = recorded("pass_raises_control")
    history = trace.history("FuseBatchNormPass", "aten_convolution_default")
    assert ("fused", "FuseBatchNormPass") in story(history)


def test_a_selection_follows_a_replaced_node_both_ways(recorded):
    trace, _ = recorded("torch_only")
    last = len(trace.steps) - 1
    assert trace._analysis.follow(0, "relu", last).path == "clamp_default"
    assert trace._analysis.follow(last, "clamp_default", 0).path == "relu"
    assert trace._analysis.follow(0, "dropout", last) is None


def test_without_lineage_a_replacement_is_marked_as_inferred(recorded):
    recording = Recording(recorded("torch_only")[0]._analysis.steps)
    history = gs.Trace(lambda: recording).history("ReluToClamp", "relu")
    assert history.events[-1].detail == "by clamp_default (inferred)"


def test_an_unknown_node_or_step_is_named_in_the_error(recorded):
    trace, _ = recorded("torch_only")
    with pytest.raises(gs.GraphscopeError, match="did you mean 'sigmoid'"):
        trace.history(0, "sigmod")
    with pytest.raises(gs.GraphscopeError, match="99 is not a step of this trace"):
        trace.history(99, "relu")


@pytest.mark.slow
def test_every_delegated_op_of_a_llama_reaches_the_exported_graph():
    with gs.record() as trace:
        models.lower_llama(1)
    exported = trace.steps[0].after
    last = [step for step in trace.steps if step.parent is None][-1]
    ops = []
    for delegate in last.after.subgraphs.values():
        ops += [node for node in delegate.nodes if node.op == "call_function"]
    assert len(ops) > 50
    for node in ops:
        origins = trace.history(last, node).origins
        assert origins
        assert all(exported[origin.path] == origin for origin in origins)
        assert node.meta["stack_trace"] in [origin.meta.get("stack_trace") for origin in origins]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "partly"), [("silu", False), ("mish", True)])
def test_an_op_is_delegated_only_if_all_of_its_parts_are(name, partly):
    function = getattr(torch.nn.functional, name)
    with gs.record() as trace:
        lowerings._lower_to_xnnpack(exported(lambda _, x: function(x)))
    events = [e for e in trace.history("export", name).events if e.kind == "delegated"]
    assert {event.partly for event in events} == {partly}
    assert [row.name for row in trace.not_delegated if row.name not in events[0].detail] == []
