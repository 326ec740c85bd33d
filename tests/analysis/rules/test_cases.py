import pytest

import graphscope as gs
from graphscope.analysis import rules
from graphscope.analysis.timeline import Timeline
from graphscope.model import Recording
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.healthy import HEALTHY
from tests.cases import MENDED, RELEASE, faults, lowerings

pytestmark = pytest.mark.slow

BRANCH_TAGS = [f"submodule_{n}/{name}" for n in (0, 1) for name in ("getitem", "getitem_1")]
LIFTED = ["_lifted_tensor_constant0", "_lifted_tensor_constant1"]
FROZEN = ["aten_randn_default", "_prop_tensor_constant0"]
FAULTY = {
    "stale_tag_faulty": [
        ("stale-delegation-tag", "restore_provenance", ["getitem_2", "getitem_3"]),
        ("pass-raised", "XnnpackBackend", []),
    ],
    "stale_tag_in_branch": [("stale-delegation-tag", "TOSAPartitioner", BRANCH_TAGS)],
    "qualcomm_lift_faulty": [("pass-raised", "LiftConstantScalarOperands", ["cos"])],
    "schema_pass_faulty": [("pass-raised", "ScalarsToTensors", ["cos"])],
    "constant_lift_faulty": [("duplicate-constant", "lift_each_read", ["c_table_0", "c_table_1"])],
    "constant_lift_executorch": [("duplicate-constant", "lift_constant_tensor_pass", LIFTED)],
    "arm_div_faulty": [("not-delegated", "TOSAPartitioner", ["aten_div_tensor"])] * 2,
    "dtype_drift": [
        ("io-changed", "XNNPACKQuantizer.transform_for_annotation", ["mul"]),
        ("stale-val", "XNNPACKQuantizer.transform_for_annotation", ["mul"]),
    ],
    "frozen_randomness": [("frozen-randomness", "constant_prop_pass", FROZEN)],
    "quant_mismatch": [("quant-mismatch", "XNNPACKQuantizer.annotate", ["slice_1"])],
    "not_delegated": [("not-delegated", "XnnpackPartitioner", ["aten_avg_pool2d_default"])],
    "ceil_mode_refused": [("not-delegated", "XnnpackPartitioner", ["aten_avg_pool2d_default"])],
    "pass_raises": [("pass-raised", "FuseBatchNormPass", ["aten_convolution_default"])],
    "mutated_buffer_tagged": [("lost-mutation", "tag_constant_data", ["b_h"])],
}
if RELEASE >= (1, 6):
    # It leaves a tag in a branch after a delegate of one output too.
    LEFT = [("stale-delegation-tag", "SinePartitioner", ["submodule_0/getitem"])]
    FAULTY |= {"delegate_info_one_call": LEFT, "delegate_info_two_calls": LEFT}
ENDS = {
    "int64_on_arm": "to_edge_transform_and_lower",
    "shared_weights_on_arm": "to_edge_transform_and_lower",
    "randomness_in_training": "to_edge",
    "folded_constants_and_literal_outputs": "constant_prop_pass",
    "one_program_lowered_twice": "to_edge_transform_and_lower",
    "state_that_is_also_the_result": "run_decompositions",
}
"""The last stage of the healthy lowerings that stop before `to_executorch`."""


@pytest.mark.parametrize("name", [*lowerings.CASES, *faults.CASES])
def test_each_case_has_the_findings_of_its_docstring_and_no_others(recorded, name):
    trace, _ = recorded(name)
    found = [f for f in trace.findings if f.severity != "note"]
    expected = [] if name in MENDED else FAULTY.get(name, [])
    assert [(f.rule, f.step.name, f.nodes) for f in found] == expected


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_lowering_raises_no_alarm(name):
    with gs.record() as trace:
        HEALTHY[name]()
    stages = [step.name for step in trace.steps if step.parent is None]
    assert "export" in stages[:2] and stages[-1] == ENDS.get(name, "to_executorch")
    assert [finding.message for finding in p.faults(trace)] == []


def test_an_exception_names_the_pass_that_caused_it_a_stage_earlier(recorded):
    _, error = recorded("stale_tag_faulty")
    (note,) = error.__notes__
    assert "restore_provenance put delegation_tag 'tag0' on getitem_2 and getitem_3" in note


def test_an_op_that_splits_two_delegates_comes_with_the_backends_reason(recorded):
    (finding,) = recorded("ceil_mode_refused")[0].findings
    assert finding.message == (
        "XnnpackPartitioner left aten_avg_pool2d_default (aten.avg_pool2d.default) between two "
        'delegates. The reason given was "ceil mode is not supported".'
    )


@pytest.mark.parametrize(
    "name", ["stale_tag_in_branch", "frozen_randomness", "mutated_buffer_tagged", "quant_mismatch"]
)
def test_a_trace_without_lineage_gives_the_same_rules(recorded, name):
    trace, _ = recorded(name)
    found = rules.results(Timeline(Recording(trace._analysis.recording.steps))).findings
    assert [(f.rule, f.severity) for f in found] == [(f.rule, f.severity) for f in trace.findings]
