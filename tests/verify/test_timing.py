"""`profile=True` times each method on its own example inputs."""

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.execute.runtime.jobs import Times
from graphscope.verify import timing
from tests.verify.stories import Total, checks

pytestmark = pytest.mark.slow


class Divide(nn.Module):
    """Ones in place of its example would be a division by zero."""

    def forward(self, a, b, mask):
        return a // (b - 1)


class Branch(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        return torch.cond(
            x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (self.linear(x),)
        ).exp()


def divide():
    return export(Divide(), (torch.tensor([8, 9]), torch.tensor([3, 4]), None))


def test_every_program_and_method_is_timed_on_its_own_example():
    with gs.record(profile=True) as trace:
        small = export(nn.Embedding(10, 4), (torch.tensor([1, 2, 3]),))
        large = export(nn.Embedding(1000, 4), (torch.tensor([900, 901, 902]),))
        to_edge(small).to_executorch()
        to_edge({"divide": divide(), "large": large, "small": small}).to_executorch()
        external = ExecutorchBackendConfig(external_constants=True)
        to_edge(export(Branch(), (torch.ones(1, 4),))).to_executorch(external)

    timed = [row.method for row in trace.figures if row.seconds is not None]
    assert sorted(timed) == ["divide", "forward", "forward", "large", "small"]
    targets = [row.target for row in trace.timing if row.model == "Branch"]
    assert targets[-2:] == ["higher_order.cond", "aten.exp.out"]


def test_a_program_that_was_exported_before_the_block_keeps_its_example():
    program = divide()
    with gs.record(profile=True) as trace:
        to_edge(program).to_executorch()

    assert trace.timing


@pytest.mark.gaps
def test_after_an_interrupt_nothing_is_run():
    with pytest.raises(KeyboardInterrupt), gs.record(verify=True, profile=True) as trace:
        to_edge(divide()).to_executorch()
        raise KeyboardInterrupt

    assert trace.timing == []
    assert str(trace.summary).count("the recording was interrupted before it ran") >= 1
    assert [finding.message for finding in trace.findings] == [
        "ExecuTorch's runtime was not checked for method forward: "
        "the recording was interrupted before it ran."
    ]


def test_ops_that_are_slower_alone_still_fit_in_the_whole_run(monkeypatch):
    measured = Times(43e-6, {0: 56e-6, 1: 30e-6}, (41e-6, 43e-6, 50e-6))
    monkeypatch.setattr(timing, "run_in_runtime", lambda jobs, file: [measured])
    rows = ({0: torch.export.Dim("rows", max=64)},)
    with gs.record(profile=True) as trace:
        model = nn.Sequential(nn.Tanh(), nn.ReLU())
        to_edge(export(model, (torch.ones(3, 4),), dynamic_shapes=rows)).to_executorch()

    assert [row.seconds for row in trace.timing] == pytest.approx([28e-6, 15e-6])
    card = str(trace.summary).partition("### Time")[2]
    assert "**43 µs**" in card
    assert r"Median of 3 runs, from 41 µs to 50 µs. Input sizes: \[3, 4\]." in card


def test_a_program_whose_buffers_the_app_supplies_is_not_run():
    planner = MemoryPlanningPass(alloc_mutable_buffers=False)
    config = ExecutorchBackendConfig(memory_planning_pass=planner, emit_mutable_buffer_names=True)
    with gs.record(profile=True) as trace:
        to_edge(export(Total(), (torch.ones(4),))).to_executorch(config)

    assert trace.timing == []
    assert "the app" in str(trace.summary).partition("### Time")[2]


def test_weights_in_several_files_are_the_reason_for_no_time_and_no_run():
    one_file_each = ExecutorchBackendConfig(external_constants=lambda node: node.name)
    with gs.record(verify=True, profile=True) as trace:
        to_edge(export(nn.Linear(4, 4), (torch.ones(1, 4),))).to_executorch(one_file_each)

    reason = "its weights are spread over several external files"
    assert [row.seconds for row in trace.figures] == [None]
    assert [check.detail for _, check in checks(trace, "runtime")] == [reason]
    assert str(trace.summary).count(reason) == 2
