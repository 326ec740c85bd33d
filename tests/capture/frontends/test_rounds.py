import functools

import pytest
import torch
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from graphscope.analysis.timeline import Timeline
from graphscope.capture.recorder import Recorder
from graphscope.model import Partition, Refusal
from tests.capture.small import Apply, outline, record, steps
from tests.cases import lowerings

pytestmark = pytest.mark.slow


@pytest.fixture
def recording_of(recorded):
    return lambda name: recorded(name)[0]._analysis.recording


def rounds(recording):
    kinds = ("round", "tagging", "preprocess")
    return [(s.kind, s.name, s.round, s.delegate) for s in recording.steps if s.kind in kinds]


def test_two_rounds_in_two_flows(recording_of):
    recording = recording_of("stale_tag_healthy")
    assert rounds(recording) == [
        ("round", "XnnpackDynamicallyQuantizedPartitioner", 1, None),
        ("tagging", "XnnpackDynamicallyQuantizedPartitioner", 1, None),
        ("preprocess", "XnnpackBackend", 1, "lowered_module_0"),
        ("round", "XnnpackPartitioner", 2, None),
        ("tagging", "XnnpackPartitioner", 2, None),
        ("preprocess", "XnnpackBackend", 2, "lowered_module_1"),
    ]
    first, second = steps(recording, kind="tagging")
    assert sum(node.tag == "tag0" for node in first.after.nodes) == 17
    assert second.after.partitions == {"tag0": Partition(2, "XnnpackBackend")}
    delegates = recording.steps[-1].after.subgraphs.values()
    assert [recording.steps[graph.lowered.round_step].round for graph in delegates] == [1, 2]


@pytest.mark.parametrize("case", ["delegate_info_one_call", "delegate_info_two_calls"])
def test_delegates_in_branches_keep_what_their_backend_said(recording_of, case):
    graphs = recording_of(case).steps[-1].after.graphs()
    found = {path: graph.lowered for path, graph in graphs if graph.lowered}
    assert {
        path: (lowered.tag, lowered.size, lowered.info["sha256"][:8])
        for path, lowered in found.items()
    } == {
        "lowered_module_0/": ("sine0", 16, "dbf404a2"),
        "submodule_1/lowered_module_0/": ("sine1", 33, "a4c19eba"),
    }
    assert found["lowered_module_0/"].info["ops"] == "frozenset({'aten.sin.default'})"


def test_each_method_has_its_own_tagging_and_preprocess(recording_of):
    recording = recording_of("multi_method")
    assert [step.method for step in steps(recording, kind="tagging")] == ["encode", "decode"]
    assert [step.delegate for step in steps(recording, kind="preprocess")] == [
        "encode/lowered_module_0",
        "decode/lowered_module_0",
    ]


@pytest.mark.parametrize(
    ("case", "inner"),
    [
        ("backend_xnnpack", "FuseActivationPass"),
        ("backend_ethos_u", "FoldAndAnnotateQParamsPass"),
        ("backend_vulkan", "FuseClampPass"),
        ("backend_coreml", "CoreMLPartitioner"),
        ("backend_cortex_m", "ActivationFusionPass"),
        ("backend_cadence", "QuantFusionPass"),
        ("qualcomm_lift_healthy", "LiftConstantScalarOperands"),
        ("arm_div_healthy", "DecomposeDivPass"),
        ("constant_lift_executorch", "lift_constant_tensor_pass"),
        ("frozen_randomness_control", "constant_prop_pass"),
        ("mutated_buffer_tagged", "tag_constant_data"),
        ("stale_tag_faulty", "restore_provenance"),
        ("pass_raises", "FuseBatchNormPass"),
    ],
)
def test_a_lowering_is_recorded_whole(recording_of, case, inner):
    recording = recording_of(case)
    assert inner in [name.strip() for name in outline(recording, only_changed=True)]
    assert steps(recording, kind="unattributed") == []
    assert [gap for holder in (recording, *recording.steps) for gap in holder.gaps] == []


@pytest.mark.parametrize(
    ("case", "node", "reason"),
    [
        (
            "stale_tag_healthy",
            "aten_sigmoid_default",
            "not enabled precision types",
        ),
        (
            "arm_div_faulty",
            "aten_div_tensor",
            "Not included in BaseTOSASupportList or a registered tosa_support_check",
        ),
    ],
)
def test_a_refusal_is_in_the_backends_own_words(recording_of, case, node, reason):
    tagging = steps(recording_of(case), kind="tagging")[0]
    assert Refusal(node, reason) in tagging.refusals


def test_core_ml_logs_a_reason_once_but_each_node_has_it():
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner
    from executorch.exir import to_edge

    edge = to_edge(export(Apply(lambda x: x.sin().sin()), (torch.ones(2),)))
    partitioner = CoreMLPartitioner(skip_ops_for_coreml_delegation=["aten.sin.default"])
    (query,) = steps(record(lambda: partitioner(edge.exported_program())), kind="query")
    assert [refusal.node for refusal in query.refusals] == [
        "aten_sin_default",
        "aten_sin_default_1",
    ]


def test_a_retracing_pass_that_raises_names_the_node_in_hand():
    from executorch.exir import to_edge
    from executorch.exir.pass_base import ExportPass

    class NoCosine(ExportPass):
        def call_operator(self, op, args, kwargs, meta):
            if "cos" in op.__name__:
                raise NotImplementedError("cosine")
            return super().call_operator(op, args, kwargs, meta)

    edge = to_edge(export(Apply(lambda x: x.sin().cos().tanh()), (torch.ones(2),)))
    with pytest.raises(Exception, match="NoCosine"), Recorder() as recorder:
        edge.transform([NoCosine()])
    assert [(s.name, s.error.root.type, s.error.node) for s in recorder.recording().steps] == [
        ("transform", "NotImplementedError", "aten_cos_default"),
        ("NoCosine", "NotImplementedError", "aten_cos_default"),
    ]


@functools.cache
def batch_partitioner():
    """Its backend compiles all partitions in one call, and its filter marks the nodes it sees."""
    from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
    from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult

    class Prepare(PassBase):
        def call(self, graph_module):
            return PassResult(graph_module, False)

    class BatchBackend(BackendDetails):
        @staticmethod
        def preprocess(edge_program, compile_specs):
            return PreprocessResult(b"one")

        @classmethod
        def preprocess_multimethod(cls, edge_programs, compile_specs):
            Prepare()(edge_programs["forward"][0].graph_module)
            return {
                name: [PreprocessResult(b"all") for _ in programs]
                for name, programs in edge_programs.items()
            }

    class BatchPartitioner(Partitioner):
        def ops_to_not_decompose(self, ep):
            def keep(node):
                if node.target is torch.ops.aten.linear.default:
                    node.meta["asked"] = True
                return False

            return [torch.ops.aten.linear.default], keep

        def partition(self, exported_program):
            calls = [n for n in exported_program.graph.nodes if n.op == "call_function"]
            for node in calls[-2:]:
                node.meta["delegation_tag"] = node.name
            tags = {node.name: DelegationSpec(BatchBackend.__name__, []) for node in calls[-2:]}
            return PartitionResult(exported_program, tags)

    return BatchPartitioner()


def test_a_backend_that_compiles_in_one_call_still_has_a_preprocess_for_each_delegate():
    from executorch.exir import to_edge_transform_and_lower

    program = export(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), (torch.ones(1, 2),))
    recording = record(
        lambda: to_edge_transform_and_lower(program, partitioner=[batch_partitioner()])
    )
    first, second = steps(recording, kind="preprocess")
    timeline = Timeline(recording)
    assert (first.name, first.delegate) == ("BatchBackend", "lowered_module_0")
    assert (second.tag, second.delegate) == ("aten_tanh_default", "lowered_module_1")
    assert [step.name for step in timeline.children(first.index)] == ["Prepare"]
    asked = steps(recording, "BatchPartitioner.ops_to_not_decompose filter", "query")[0]
    assert list(timeline.diff(asked.index).changed) == ["linear"]


def test_a_second_lowering_of_one_program_starts_again_at_round_one():
    from executorch.exir import to_edge
    from executorch.exir.backend.backend_api import to_backend

    def lower_twice():
        edge = to_edge(export(lowerings.SineInBranch(), (torch.tensor(True), torch.ones(2))))
        for _ in range(2):
            to_backend(edge.exported_program(), lowerings._sine_partitioner_class()())

    recording = record(lower_twice)
    assert [step.round for step in steps(recording, kind="round")] == [1, 1]
    assert [step.tag for step in steps(recording, kind="preprocess")] == ["sine0", "sine1"] * 2
    assert steps(recording, kind="unattributed") == []
