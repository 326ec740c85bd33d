"""Cadence plans a cat's inputs inside its result, and a slice inside its input."""

from unittest import mock

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from torch import nn
from torch.fx.passes.infra.pass_base import PassResult
from typing_extensions import override

import graphscope as gs

pytestmark = pytest.mark.slow


class Joined(nn.Module):
    def forward(self, x):
        both = torch.cat([x.sin(), x.cos()]).exp()
        return both[1:3].tanh(), both[2:4] + both[3:5]


@pytest.fixture
def planning():
    # The Cadence backend imports typing.override, which Python has only from 3.12 on.
    with mock.patch("typing.override", override, create=True):
        from executorch.backends.cadence.aot import (
            compiler,  # noqa: F401 - registers the ops
            memory_planning,
        )

    return memory_planning


@pytest.fixture
def keeping_nops(planning, monkeypatch):
    """ExecuTorch 1.6 takes them out of the graph once it has planned them."""

    def leave(module):
        return PassResult(module, False)

    monkeypatch.setattr(planning, "RemoveNopOpsPass", lambda signature: leave, raising=False)
    return planning


def lowered(planning, after_planning=lambda specs: None):
    from executorch.backends.cadence.aot.utils import get_default_memory_config

    class Planner(planning.CadenceMemoryPlanning):
        def run(self, module, *args, **kwargs):
            result = super().run(module, *args, **kwargs)
            after_planning({node.name: node.meta.get("spec") for node in module.graph.nodes})
            return result

    # ExecuTorch 1.6 has modes in place of the levels of optimization.
    level = planning.CompileMode.DEFAULT if hasattr(planning, "CompileMode") else 2
    planner = Planner(get_default_memory_config(), level, mem_algo=0)
    edge = to_edge(torch.export.export(Joined(), (torch.ones(4, 8),)))
    with gs.record() as trace:
        manager = edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planner))
    return trace, manager


def test_ops_that_copy_nothing_overwrite_nothing(keeping_nops):
    trace, _ = lowered(keeping_nops)
    (plan,) = trace._analysis.recording.ptes[0].plans
    targets = {instruction.operator for instruction in plan.instructions}
    assert {"aten::_cat_nop.out", "aten::_slice_copy_nop.Tensor_out"} <= targets
    assert [finding.message for finding in trace.findings if finding.severity == "error"] == []
    assert all(row.live_bytes <= row.bytes for row in trace.memory)


def test_a_slice_within_its_input_is_no_error_and_no_buffer(planning, tmp_path):
    trace, manager = lowered(planning)
    assert [finding.message for finding in trace.findings if finding.severity == "error"] == []
    (tmp_path / "model.pte").write_bytes(manager.buffer)
    assert gs.load(tmp_path / "model.pte").constants == []


@pytest.mark.parametrize(
    ("moved", "onto"),
    [("aten_cos_default", "aten_sin_default"), ("aten_exp_default", "aten_cat_default")],
)
def test_a_real_overlap_beside_them_is_still_found(keeping_nops, moved, onto):
    def move(specs):
        specs[moved].mem_offset = specs[onto].mem_offset

    trace, _ = lowered(keeping_nops, move)
    (finding,) = (finding for finding in trace.findings if finding.rule == "memory-overlap")
    assert f"{moved} overwrites {onto}" in finding.message
