"""Why was an op not delegated?"""

import importlib
import sys
from unittest import mock

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.exir.backend.partitioner import Partitioner, PartitionResult
from torch import nn
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner

import graphscope as gs

pytestmark = pytest.mark.slow


class Splitting(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = (nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        for layer in (self.first, self.second):
            x = layer(x).cumsum(0)
        return self.third(x).view(x.shape[0], 2, 4)


class Asks(Partitioner):
    """Puts every node to a backend's own support check, and takes none."""

    def __init__(self, support):
        self.support = support

    def partition(self, program):
        CapabilityBasedPartitioner(program.graph_module, self.support(program)).propose_partitions()
        return PartitionResult(program, {})


def reasons(support, model=None):
    with gs.record() as trace:
        to_edge(torch.export.export(model or nn.Tanh(), (torch.ones(4, 4),))).to_backend(
            Asks(support)
        )
    return [reason for row in trace.delegation for reason in row.reasons]


@pytest.fixture
def imported():
    """Imports a backend's partitioner, with stand-ins for what needs its vendor's SDK."""
    added = []

    def load(name, *absent):
        added.extend((*absent, name))
        sys.modules.update({each: mock.MagicMock() for each in absent})
        return importlib.import_module(name)

    yield load
    for name in added:
        sys.modules.pop(name, None)


def test_ops_are_gathered_by_source_line_with_what_was_observed():
    with gs.record() as trace:
        shapes = ({0: torch.export.Dim("rows", max=64)},)
        program = torch.export.export(Splitting(), (torch.ones(3, 8),), dynamic_shapes=shapes)
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    line = Splitting.forward.__code__.co_firstlineno
    sums, view = (row for row in trace.delegation if "sym_size" not in row.targets[0])
    assert (sums.source, sums.splits, len(sums.nodes)) == (f"test_reasons.py:{line + 2}", 2, 2)
    assert sums.targets == ["aten.cumsum.default"]
    assert sums.reasons == ["the partitioner has no config for this operator"]
    assert (view.splits, view.reasons) == (0, ["a size is symbolic (inferred)"])


def test_mediatek_prints_its_reason(imported, capsys):
    absent = "executorch.backends.mediatek.preprocess", "mtk_converter.python.converters.pytorch"
    module = imported("executorch.backends.mediatek.partitioner", *absent)
    (reason,) = reasons(lambda _: module.NeuropilotOperatorsSupport({"aten.tanh.default"}))
    assert reason.endswith("'aten_tanh_default' is skipped.") and reason in capsys.readouterr().out
    assert "print" not in vars(module)
    module.importer_v2.is_fx_node_supported.return_value = False
    silent = reasons(lambda _: module.NeuropilotOperatorsSupport())
    assert silent == ["the partitioner's support check said no"]
    module.importer_v2.is_fx_node_supported.return_value = True
    dropped = reasons(lambda _: module.NeuropilotOperatorsSupport())
    assert dropped == ["accepted, then dropped with its partition (inferred)"]


def test_openvino_prints_its_reason(imported):
    sdk = "openvino.frontend.pytorch.torchdynamo.op_support"
    module = imported(
        "executorch.backends.openvino.partitioner",
        *(f"executorch.backends.openvino.{name}" for name in ("preprocess", "quantizer.quantizer")),
        sdk,
    )
    module.OperatorSupport.return_value._support_dict = {}
    said = reasons(lambda _: module.OpenvinoOperatorsSupport())
    assert said == ["Op not supported: torch.ops.aten.tanh.default"]


def test_qualcomm_logs_its_reason(imported, monkeypatch, tmp_path):
    # The import would download the SDK, and on AMD processors it turns MKL-DNN off.
    monkeypatch.setenv("QNN_SDK_ROOT", str(tmp_path))
    with torch.backends.mkldnn.flags(enabled=torch.backends.mkldnn.enabled):
        module = imported("executorch.backends.qualcomm.partition.qnn_partitioner")
    support = object.__new__(module.QnnOperatorSupport)
    vars(support).update(phase="QnnPartitioner", skip_node_id_set={"aten_tanh_default"})
    assert reasons(lambda _: support) == ["[QnnPartitioner] aten.tanh.default | Skipped"]


def test_mlx_keeps_its_reason(imported):
    module = imported("executorch.backends.mlx.partitioner", "executorch.backends.mlx.preprocess")
    refused = mock.Mock(supported=False, unsupported_reason="No handler for target=aten.tanh")

    def support(program):
        # Its builder needs files that the wheel lacks.
        builder = mock.Mock(node_info=dict.fromkeys(program.graph.nodes, refused))
        stand_in = mock.Mock(MLXProgramBuilder=lambda _: builder)
        name = "executorch.backends.mlx.builder.program_builder"
        with mock.patch.dict(sys.modules, {name: stand_in}):
            return module.MLXOperatorSupport(program, [])

    assert reasons(support) == ["No handler for target=aten.tanh"]


def test_an_op_in_a_branch_that_was_never_checked_is_not_said_to_lack_a_config():
    class Gate(torch.nn.Module):
        def forward(self, flag, x):
            return torch.cond(flag, lambda x: x + x, lambda x: x * x, (x + x,))

    program = torch.export.export(Gate(), (torch.tensor(True), torch.ones(4)))
    with gs.record() as trace:
        to_edge(program).to_backend(XnnpackPartitioner())
    (reasons,) = (op.reasons for op in trace.not_delegated if op.target == "aten.add.Tensor")
    assert reasons == ["the partitioner checked no op in this branch"]
