"""Cadence plans a cat's inputs inside its result, and a slice inside its input."""

from unittest import mock

import pytest
import torch
from torch import nn
from typing_extensions import override

import graphscope as gs

pytestmark = pytest.mark.slow


class Joined(nn.Module):
    def forward(self, x):
        both = torch.cat([x.sin(), x.cos()]).exp()
        return both[1:3].tanh(), both[2:4] + both[3:5]


def lowered(after_planning=lambda specs: None):
    # The Cadence backend imports typing.override, which Python has only from 3.12 on.
    with mock.patch("typing.override", override, create=True):
        from executorch.backends.cadence.aot import compiler, memory_planning

    planner = memory_planning.CadenceMemoryPlanning
    plan = planner.run

    def plan_and_edit(self, module, *args, **kwargs):
        result = plan(self, module, *args, **kwargs)
        after_planning({node.name: node.meta.get("spec") for node in module.graph.nodes})
        return result

    with mock.patch.object(planner, "run", plan_and_edit), gs.record() as trace:
        compiler.export_to_executorch_gen_etrecord(Joined(), (torch.ones(4, 8),), opt_level=2)
    return trace


def test_ops_that_copy_nothing_overwrite_nothing():
    trace = lowered()
    (plan,) = trace._analysis.recording.ptes[0].plans
    targets = {instruction.operator for instruction in plan.instructions}
    assert {"aten::_cat_nop.out", "aten::_slice_copy_nop.Tensor_out"} <= targets
    assert [finding.message for finding in trace.findings if finding.severity == "error"] == []
    assert all(row.live_bytes <= row.bytes for row in trace.memory)


@pytest.mark.parametrize(
    ("moved", "onto"),
    [("aten_cos_default", "aten_sin_default"), ("aten_exp_default", "aten_cat_default")],
)
def test_a_real_overlap_beside_them_is_still_found(moved, onto):
    def move(specs):
        specs[moved].mem_offset = specs[onto].mem_offset

    (finding,) = (finding for finding in lowered(move).findings if finding.rule == "memory-overlap")
    assert f"{moved} overwrites {onto}" in finding.message
