import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.partitioner import Partitioner, PartitionResult
from executorch.exir.backend.utils import WhyNoPartitionReporter
from torch import nn

import graphscope as gs
from tests.analysis.rules.pipelines import calls, exported

pytestmark = pytest.mark.slow


class Refuses(Partitioner):
    def __init__(self, reason):
        super().__init__()
        self.reason = reason

    def partition(self, exported_program):
        if self.reason:
            for node in calls(exported_program.graph_module, ""):
                WhyNoPartitionReporter().report_reject(node, self.reason)
        return PartitionResult(exported_program, {})


def conv3d():
    return torch.export.export(nn.Conv3d(2, 2, 1), (torch.ones(1, 2, 4, 4, 4),))


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (XnnpackPartitioner(), 'The reason given was "Only support 1D + 2D Conv".'),
        (Refuses(None), 'The reason given in round 1 by Refuses was "the NPU is off".'),
    ],
    ids=["its own", "an earlier round's"],
)
def test_a_finding_says_whose_reason_it_quotes(last, words):
    with gs.record() as trace:
        to_edge_transform_and_lower(conv3d(), partitioner=[Refuses("the NPU is off"), last])
    (message,) = [f.message for f in trace.findings if "costly to compute" in f.message]
    assert message.endswith(words)


def test_reasons_are_those_of_the_programs_own_rounds():
    with gs.record() as trace:
        edge = to_edge(conv3d())
        kept = edge.to_backend(Refuses("first"))
        edge.to_backend(Refuses("thrown away"))
        kept.to_backend(Refuses("second"))
    assert [row.reasons for row in trace.not_delegated] == [["thrown away"], ["first", "second"]]


def test_each_direct_call_of_a_backend_is_a_delegate():
    with gs.record() as trace:
        for function in (torch.abs, torch.neg, torch.neg):
            edge = to_edge(exported(lambda _, x, function=function: function(x)))
            to_backend("XnnpackBackend", edge.exported_program(), [])
    assert len({row.key for row in trace.delegates}) == 3
