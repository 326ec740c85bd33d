"""Faults that are planted inside the tools' own passes are pinned on them."""

import pytest
import torch

import graphscope as gs
from benchmarks import planting
from benchmarks.planted_lowerings import LOWERINGS
from tests.cases.lowerings import _lower_to_xnnpack
from tests.verify.stories import faults

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "node"),
    [
        ("swapped operands", "sub"),
        ("changed constant", "clamp_max"),
        ("dropped node", "sigmoid"),
        ("dropped write", "copy_"),
    ],
)
def test_a_planted_fault_with_an_unknown_meta_key_is_pinned(kind, node):
    def plant(step, live):
        if step.name == "remove_assert_ops":
            planting.plant(planting.Fault(step.index, kind, node, marks=True), live)

    with planting.at_the_end_of_each_pass(plant), gs.record(verify=True) as trace:
        LOWERINGS["Inductor inference"]()

    assert faults(trace) == [("remove_assert_ops", node)]


def test_a_lost_copy_to_channels_last_is_pinned():
    def plant(step, live):
        fault = planting.Fault(step.index, "dropped node", "aten__to_copy_default", marks=False)
        if step.name == "RemoveRedundantCopyPass":
            planting.plant(fault, live)

    program = torch.export.export(torch.nn.Conv2d(2, 2, 1), (torch.randn(1, 2, 2, 2),))
    with planting.at_the_end_of_each_pass(plant), gs.record(verify=True) as trace:
        _lower_to_xnnpack(program)

    assert faults(trace) == [("RemoveRedundantCopyPass", "aten_convolution_default")]
