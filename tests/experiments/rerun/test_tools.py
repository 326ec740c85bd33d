"""The passes of backends, of a quantizer and of Inductor, each rerun from its kept input."""

import pytest
import torch

import graphscope as gs
from tests.cases import MENDED, compiles, faults, lowerings
from tests.experiments.rerun.passes import errors

pytestmark = pytest.mark.slow


def assert_reruns_as_recorded(step):
    again = step.rerun()
    assert step.changed
    assert not gs.diff(step.after, again.steps[0].after)
    assert errors(again) == []
    return again


def test_xnnpack_and_its_quantizer():
    names = ["annotate", "prepare", "_convert_to_reference_decomposed_fx", "FuseActivationPass"]
    names += ["ChannelsLastTaggedReshapePass", "MemoryPlanningPass"]
    with gs.record(keep=names) as trace:
        lowerings.backend_xnnpack()
    for name in names:
        assert_reruns_as_recorded(trace.find(name))

    again = trace.find("annotate").rerun(lowerings._xnnpack_quantizer(is_per_channel=False))
    assert again.steps[0].name == "XNNPACKQuantizer.annotate"
    assert gs.diff(trace.find("annotate").after, again.steps[0].after)

    program, (x,) = trace.find("FuseActivationPass").live()
    assert (x.dtype, x.shape) == (torch.float32, (1, 3, 8, 8))
    assert program.module()(x)[0].shape == (1, 4, 4, 4)


def test_arm_whose_passes_need_their_context_and_their_program():
    names = ["PatternQuantizer.annotate", "FoldAndAnnotateQParamsPass", "InsertTableOpsPass"]
    with gs.record(keep=names) as trace:
        lowerings.arm_div_healthy()
    for name in names:
        again = assert_reruns_as_recorded(trace.find(name))
    assert [check.outcome for check in again.checks] == ["same"]


def test_inductor():
    def fixed(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.div.Tensor):
            node.target = torch.ops.aten.mul.Tensor
            node.update_arg(1, 1 / node.args[1])

    with gs.record(keep=["divide_to_multiply", "codegen"]) as trace:
        compiles.compiled_bad_pass()
    step = trace.find("divide_to_multiply")
    assert errors(step.rerun()) == [("values-changed", "divide_to_multiply")]
    assert [check.outcome for check in step.rerun(fixed).checks] == ["same"]
    module, inputs = step.live()
    assert module(*inputs)[0].shape == (4, 8)
    with pytest.raises(gs.GraphscopeError, match="Inductor's own IR"):
        trace.find("codegen").rerun()


def test_a_fault_that_shows_only_in_later_steps_is_not_taken_for_mended():
    with gs.record(keep="annotate") as trace:
        faults.quant_mismatch()
    findings = trace.find("annotate").rerun().findings
    found = [(note.rule, note.severity, "cannot tell whether" in note.message) for note in findings]
    assert found == ([] if "quant_mismatch" in MENDED else [("quant-mismatch", "note", True)])
