import pytest

from graphscope.explorer.messages import reply
from graphscope.explorer.step_graphs import StepGraphs
from tests.explorer.asking import ask, of_kind, sections


def steps(trace, name, method):
    return [step.index for step in trace.steps if (step.name, step.method) == (name, method)]


def changes(trace, first, last, kind):
    nodes = StepGraphs(trace._analysis, last, first).nodes()
    return sorted(found.path for found in nodes if found.change == kind)


@pytest.mark.slow
def test_from_one_delegate_to_another_only_the_backends_work_differs(saved):
    trace = saved("multi_method")
    (first,) = steps(trace, "FuseActivationPass", "encode")
    (last,) = steps(trace, "FuseActivationPass", "decode")
    assert changes(trace, first, last, "removed") == ["encode/lowered_module_0/aten_relu_default"]
    assert changes(trace, first, last, "added") == []


def test_what_a_backend_did_before_the_range_is_no_change(saved):
    trace = saved("multi_method")
    (first,) = steps(trace, "FuseActivationPass", "decode")
    last = steps(trace, "SpecPropPass", "decode")[0]
    assert changes(trace, first, last, "removed") == changes(trace, first, last, "added") == []


@pytest.mark.slow
def test_from_outside_into_a_delegate(saved):
    trace = saved("backend_xnnpack")
    first = of_kind(trace, "tagging").index
    last = trace.find("FuseActivationPass").index
    both = {"first": first, "step": last}
    graphs = StepGraphs(trace._analysis, last, first)
    assert "executorch_call_delegate" in changes(trace, first, last, "added")
    assert "aten_relu_default" not in graphs.after.subgraphs["lowered_module_0"].by_name

    conv = {"after": "aten_convolution_default"}
    there = ask(trace, "follow", step=first, node=conv, to=both)
    assert there == {"after": "lowered_module_0/aten_convolution_default"}
    panel = sections(ask(trace, "node", **both, node=there))
    assert ("inside", "forward/lowered_module_0") in panel["Delegation"]
    assert ask(trace, "follow", **both, node=there, to={"step": last})["after"] == conv["after"]


def test_from_one_method_to_another_each_is_diffed_with_itself(saved):
    trace = saved("multi_method")
    first, last = (steps(trace, "OpReplacePass", method)[0] for method in ("encode", "decode"))
    assert changes(trace, first, last, "removed") == changes(trace, first, last, "added") == []
    changed = changes(trace, first, last, "changed")
    assert {path.split("/")[0] for path in changed} == {"encode", "decode"}


@pytest.mark.parametrize("kind", ["picture", "text"])
def test_two_unrelated_programs_are_not_diffed(saved, kind):
    question = {"first": 0, "step": 1, "mode": "diff", "view": {}}
    assert reply(saved("multi_method")._content(), kind, question) == {
        "error": "Step 0 (export) and step 1 (export) work on unrelated programs: "
        "one did not become the other, so there is no diff across them."
    }
