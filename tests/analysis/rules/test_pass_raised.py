import contextlib

import pytest
import torch
from torch.fx.passes.infra.pass_base import PassBase

import graphscope as gs
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import cast, two_results
from tests.analysis.rules.test_stale_tag import waves

pytestmark = pytest.mark.slow

RULE = "pass-raised"


def choke_on_cos(module):
    for node in module.graph.nodes:
        if "cos" in str(node.target):
            raise ValueError("no\ncosines")


@p.each_flow()
def test_the_raising_pass_is_found_in_any_pipeline(flow, seed):
    trace = p.record(flow, waves(), p.edits_around(choke_on_cos, seed=seed), raises=Exception)
    (finding,) = p.faults(trace)
    assert (finding.rule, finding.step.name) == (RULE, "choke_on_cos")
    assert "raised ValueError: no cosines. The node" in finding.message
    assert finding.step.after[finding.nodes[0]].target == "aten.cos.default"


def test_a_raising_partitioner_is_found():
    def lower():
        p.in_edge_transform(waves(), []).to_backend(p.partitioner(choke_on_cos))

    (finding,) = p.faults(p.record(lower, raises=ValueError))
    assert (finding.step.kind, finding.nodes) == ("tagging", ["aten_cos_default"])


def test_an_exception_that_a_pass_handles_is_a_note():
    class Attempt(PassBase):
        def call(self, module):
            choke_on_cos(module)

    def try_it(module):
        with contextlib.suppress(ValueError):
            Attempt()(module)

    (finding,) = p.record(p.under_pass_manager, waves(), [try_it]).findings
    assert (finding.severity, finding.step.name) == ("note", "Attempt")
    assert finding.message.endswith(". try_it caught it.")


@pytest.mark.gaps
def test_an_interrupt_is_no_fault():
    def interrupted(module):
        raise KeyboardInterrupt

    trace = p.record(p.under_pass_manager, waves(), [interrupted], raises=KeyboardInterrupt)
    assert [(f.severity, f.message) for f in trace.findings] == [
        ("note", "interrupted was stopped by KeyboardInterrupt.")
    ]


def note_on(lower):
    with pytest.raises(Exception) as caught, gs.record():
        lower()
    return "\n".join(getattr(caught.value, "__notes__", ()))


def test_the_exception_names_an_earlier_fault_of_its_graph():
    note = note_on(lambda: p.under_pass_manager(two_results(), [cast(torch.float16), choke_on_cos]))
    assert "choke_on_cos raised ValueError" in note
    assert "may be the cause" in note
    assert "cast_to_float16 changed user output 1" in note


def test_a_fault_of_another_lowering_is_not_named():
    def lower():
        p.under_pass_manager(two_results(), [cast(torch.float16)])
        p.under_pass_manager(waves(), [choke_on_cos])

    note = note_on(lower)
    assert "choke_on_cos raised ValueError" in note
    assert "cast_to_float16" not in note


def test_an_exception_outside_any_step_gets_a_note_only_if_a_fault_is_known():
    def lower(edits):
        p.under_pass_manager(two_results(), edits)
        raise AssertionError("the results differ")

    assert "this may follow from step" in note_on(lambda: lower([cast(torch.float16)]))
    assert note_on(lambda: lower([p.remake_calls])) == ""


def test_a_node_that_the_verifier_rejects_leads_to_the_pass_that_added_it():
    from executorch.exir import to_edge

    def add_an_aten_op(module):
        (cos,) = p.calls(module, "cos")
        with module.graph.inserting_before(cos):
            relu = module.graph.call_function(p.aten.relu_.default, cos.args)
        relu.meta["val"] = cos.meta["val"]
        cos.args = (relu,)

    passes = [p.as_pass(edit) for edit in (p.leave_a_note, add_an_aten_op, p.copy_graph)]
    trace = p.record(lambda: to_edge(waves()).transform(passes), raises=Exception)
    (finding,) = p.faults(trace)
    assert (finding.step.name, finding.nodes) == ("transform", ["relu__default"])
    assert "add_an_aten_op had added that node" in finding.message
