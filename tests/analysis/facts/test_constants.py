"""A compile's table of constants has each weight of the model once, under the model's own name."""

import pytest
import torch
from torch import nn

import graphscope as gs
from tests.cases.compiles import compiling_afresh

pytestmark = pytest.mark.slow


class Block(nn.Module):
    """The break makes it a frame of its own, in which Dynamo knows nothing of the model."""

    def __init__(self, width_in, width_out):
        super().__init__()
        self.linear = nn.Linear(width_in, width_out)
        self.norm = nn.BatchNorm1d(width_out)

    def forward(self, x):
        x = self.linear(x)
        torch._dynamo.graph_break()
        return self.norm(x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(4, 4)
        self.blocks = nn.Sequential(Block(4, 6), Block(6, 4))

    def forward(self, x):
        return self.stem(self.blocks(self.stem(x))).sum()


@pytest.mark.parametrize("training", [True, False])
def test_each_weight_is_listed_once_across_breaks_and_recompiles(training, tmp_path):
    model = Net().train(training)
    with compiling_afresh(), torch.set_grad_enabled(training), gs.record() as trace:
        compiled = torch.compile(model, backend="aot_eager", dynamic=False)
        for rows in (2, 3):
            loss = compiled(torch.randn(rows, 4))
            if training:
                loss.backward()
    assert trace.recompiles
    trace.save(tmp_path / "run.gscope")
    for shown in (trace, gs.load(tmp_path / "run.gscope")):
        weights = [(row.name, row.size) for row in shown.constants if row.kind == "parameter"]
        assert sorted(weights) == sorted((name, p.nbytes) for name, p in model.named_parameters())
        buffers = [row.name for row in shown.constants if row.name.endswith("running_mean")]
        assert buffers == ["blocks.0.norm.running_mean", "blocks.1.norm.running_mean"]


def test_a_weight_that_backward_reads_has_the_readers_of_both_graphs():
    with compiling_afresh(), gs.record() as trace:
        compiled = torch.compile(nn.Linear(4, 4, bias=False), backend="aot_eager")
        compiled(torch.ones(2, 4, requires_grad=True)).sum().backward()
    (row,) = trace.constants
    assert (row.name, row.shared_with) == ("weight", [])
    assert {reader.partition("/")[0] for reader in row.readers} == {"forward", "backward"}
