"""Faults that are planted inside Inductor's own passes are pinned on them."""

import pytest

import graphscope as gs
from benchmarks import planting
from benchmarks.planted_lowerings import LOWERINGS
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
