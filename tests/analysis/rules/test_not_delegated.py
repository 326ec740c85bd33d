import random

import pytest
import torch
from executorch import exir

from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_partition_cycle import lower, tagging
from tests.analysis.rules.test_quant_mismatch import quantized

pytestmark = pytest.mark.slow


def found(trace):
    return [(f.severity, f.step.index, f.nodes) for f in trace.findings]


def rounds(trace):
    return [step.index for step in trace.steps if step.kind == "round"]


def test_a_round_that_takes_nothing_among_others_is_a_note_on_that_round():
    position = random.Random(1).randrange(3)
    partitioners = [tagging(sin="tag0"), tagging(cos="tag0")]
    partitioners.insert(position, tagging())
    trace = lower(p.exported(lambda _, x: x.sin().cos()), *partitioners)
    assert found(trace) == [("note", rounds(trace)[position], [])]


def test_a_lowering_that_delegates_nothing_is_a_warning_beside_one_that_does():
    program = p.exported(lambda _, x: x.sin())

    def both():
        edge = p.in_edge_transform(program, [])
        edge.to_backend(tagging())
        edge.to_backend(tagging(sin="tag0"))

    trace = p.record(both)
    assert found(trace) == [("warning", rounds(trace)[0], [])]
    assert trace.findings[0].message == (
        "ToyPartitioner delegated nothing in round 1. No reason given."
    )


def test_a_method_of_which_nothing_is_delegated_is_named():
    programs = {"a": p.exported(lambda _, x: x.sin()), "b": p.exported(lambda _, x: x.cos())}
    (finding,) = lower(programs, tagging(sin="tag0")).findings
    assert finding.message == (
        "ToyPartitioner delegated nothing of method b in round 1. No reason given."
    )


def test_heavy_ops_of_one_kind_are_one_finding():
    program = p.exported(lambda _, x: (x @ x @ x).sin(), torch.randn(4, 4))
    trace = lower(program, tagging(sin="tag0"))
    assert found(trace) == [("warning", *rounds(trace), ["aten_mm_default", "aten_mm_default_1"])]


def test_an_op_that_a_later_round_takes_is_not_reported():
    program = p.exported(lambda _, x: (x @ x).sin(), torch.randn(4, 4))
    assert found(lower(program, tagging(sin="tag0"), tagging(mm="tag0"))) == []


def test_a_light_op_matters_only_between_two_delegates():
    program = p.exported(lambda _, x: x.neg().sin().cos().exp().relu())
    trace = lower(program, tagging(sin="tag0", exp="tag1"))
    assert found(trace) == [("note", *rounds(trace), ["aten_cos_default"])]


def test_a_quantized_op_that_is_left_outside_is_a_warning():
    def tag_first(program):
        p.calls(program, "quantize")[0].meta["delegation_tag"] = "tag0"

    (finding,) = lower(quantized(torch.sigmoid), p.partitioner(tag_first)).findings
    assert (finding.severity, finding.nodes) == ("warning", ["aten_sigmoid_default"])
    assert "although quantized" in finding.message


def test_a_method_that_was_given_no_partitioner_is_not_blamed_on_anothers():
    def lower_both():
        methods = {name: p.exported(lambda _, x: (x @ x.T).sin()) for name in ("given", "plain")}
        partitioners = {"given": [tagging(sin="tag0")], "plain": []}
        exir.to_edge_transform_and_lower(methods, partitioner=partitioners)

    assert [finding.nodes for finding in p.record(lower_both).findings] == [
        ["given/aten_mm_default"]
    ]
