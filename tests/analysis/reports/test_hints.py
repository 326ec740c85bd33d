"""A card points to gs.improve if ops that it could remove are the trouble, and only then."""

from dataclasses import replace

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.model import FrozenDict, Metric
from graphscope.model.pte import HOST, TIME


class Between(nn.Module):
    """Two linears, with `middle` between them."""

    def __init__(self, middle):
        super().__init__()
        self.first, self.second = nn.Linear(32, 32), nn.Linear(32, 32)
        self.register_buffer("table", torch.randn(16, 32))
        self.middle = middle

    def forward(self, x):
        return self.second(self.middle(self, self.first(x)))


class Positions(nn.Module):
    """It reads 16 of its 1,000 rows."""

    def __init__(self, is_written=False):
        super().__init__()
        self.register_buffer("table", torch.randn(1000, 32))
        self.is_written = is_written

    def forward(self, x):
        result = x + self.table[:16]
        if self.is_written:
            self.table.add_(1)
        return result


def delegated(middle):
    program = export(Between(middle), (torch.ones(16, 32),))
    with gs.record() as trace:
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
    return trace


def portable(model):
    program = export(model, (torch.ones(16, 32),))
    with gs.record() as trace:
        to_edge(program).to_executorch()
    return trace


def hints(trace):
    (section,) = trace._analysis.sections
    return {card.topic: card.hint for card in section.cards if card.hint}


@pytest.fixture(scope="module")
def idle():
    return delegated(lambda model, x: x.expand(16, 32))


def test_a_copy_that_parts_two_delegates_points_to_improve(idle):
    hint = "Among the ops outside: 1 copy that changes nothing. gs.improve can try to drop it."
    assert hints(idle)["delegation"] == hint
    assert hint in str(idle.summary)


def test_a_copy_that_is_live_at_the_peak_weighs_on_the_memory():
    class Squares(nn.Module):
        def forward(self, x):
            return x.expand(16, 32) * x

    assert hints(portable(Squares())) == {
        "memory": "Live at the peak: 1 copy that changes nothing. gs.improve can try to drop it."
    }


def test_a_comparison_points_nowhere(idle):
    assert "gs.improve" not in str(gs.compare(idle, idle).summary)


def test_ops_that_do_work_have_no_hint():
    assert hints(delegated(lambda model, x: x[:1].expand(16, 32).cumsum(0))) == {}


def test_an_op_on_constants_that_feeds_one_between_the_delegates_can_be_folded():
    trace = delegated(lambda model, x: torch.atan2(x, model.table.cumsum(0)))
    assert hints(trace)["delegation"] == (
        "Among the ops outside: 1 op on constants alone. gs.improve can try to fold it."
    )


def test_a_table_of_which_little_is_read_weighs_on_the_size_unless_it_is_written():
    assert hints(portable(Positions()))["size"] == (
        "Ops on constants alone read 126.0 kB more than they give. gs.improve can try to fold them."
    )
    assert hints(portable(Positions(is_written=True))) == {}


@pytest.mark.parametrize(("seconds", "has_hint"), [(0.5, True), (0.01, False)])
def test_the_time_card_has_a_hint_only_if_the_copy_takes_a_good_share(idle, seconds, has_hint):
    recording = idle._analysis.recording
    times = {"executorch_call_delegate": 1.0, "aten_expand_copy_default": seconds}
    metric = Metric(TIME, "s", recording.ptes[0].step, FrozenDict(times), origin=HOST)
    timed = replace(recording, metrics=(metric,))
    assert ("time" in hints(gs.Trace(lambda: timed))) == has_hint
