import pytest
import torch
from torch import fx
from torch.export import export
from torch.fx import subgraph_rewriter

from graphscope.capture.recorder import Recorder
from tests.capture.small import origins, record, steps
from tests.cases import lowerings, models


def test_a_fused_node_descends_from_all_that_it_replaced(recorded):
    recording = recorded("torch_only")[0]._analysis.recording
    last = recording.steps[-1].after
    assert origins(recording, last, "silu_default") == ["sigmoid", "mul"]
    assert origins(recording, last, "clamp_default") == ["relu"]
    assert origins(recording, last, "permute") == ["linear"]


def test_each_match_of_a_pattern_has_its_own_origins():
    module = fx.symbolic_trace(lambda x: torch.relu(torch.relu(x) + 1))

    def rewrite():
        subgraph_rewriter.replace_pattern(module, lambda x: torch.relu(x), lambda x: x.abs().neg())

    recording = record(rewrite)
    after = recording.steps[0].after
    made = [node.name for node in after.nodes if node.op == "call_method"]
    assert [origins(recording, after, name) for name in made] == [["relu"]] * 2 + [["relu_1"]] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_lineage_passes_through_unlifting_and_a_second_export(strict):
    inputs = (torch.randn(2, 8),)
    with Recorder() as recorder:
        export(export(lowerings.GatedProjection(), inputs).module(), inputs, strict=strict)
    recording = recorder.recording()
    last = recording.steps[-1].after
    calls = [node.name for node in last.nodes if node.operator]
    assert [step.name for step in recording.steps] == ["export", "module", "export"]
    assert [origins(recording, last, name) for name in calls] == [
        ["linear"], ["linear_1"], ["sigmoid"], ["mul"],
    ]  # fmt: skip


@pytest.mark.slow
def test_a_quantized_weight_descends_from_the_parameter(recorded):
    recording = recorded("backend_xnnpack")[0]._analysis.recording
    last = recording.steps[-1].after
    assert origins(recording, last, "lowered_module_0/b__frozen_param1") == ["p_2_weight"]


@pytest.mark.slow
def test_the_delegated_ops_of_a_llama_reach_the_exported_graph():
    recording = record(lambda: models.lower_llama(1))
    (last,) = steps(recording, "to_executorch")
    paths = [path for path, node in last.after.walk() if "/" in path and node.operator]
    assert len(paths) > 50
    assert [path for path in paths if not origins(recording, last.after, path)] == []
    assert steps(recording, kind="unattributed") == []
