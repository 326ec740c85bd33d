"""The numbers that the inspector gives of two tensors are true, whatever the tensors are."""

import math

import pytest
import torch

from graphscope.analysis.quant import QuantArgs
from graphscope.experiments.rerun import value_difference
from graphscope.experiments.rerun.value_summary import compare, result_of
from graphscope.model.node_values import Position, TensorDifference

NAN, INF = math.nan, math.inf


def compared(before, after):
    return compare(result_of(before), result_of(after))


def test_the_range_and_the_histogram_are_of_the_finite_elements():
    found = compared(torch.tensor([0.0, 1, 3, 4]), torch.tensor([0.0, NAN, -INF, 2]))
    assert (found.after.least, found.after.greatest, found.after.mean) == (0, 2, 1)
    assert (found.after.nans, found.after.infinities) == (1, 1)
    assert [place for place, count in enumerate(found.histogram.before) if count] == [0, 10, 30, 39]
    assert [place for place, count in enumerate(found.histogram.after) if count] == [0, 20]
    assert (found.difference.unequal, found.difference.not_finite) == (3, 2)
    assert found.difference.worst.index == (1,)
    assert found.difference.sqnr is None


@pytest.mark.parametrize("block", [1 << 20, 7])
@pytest.mark.parametrize(
    ("shape", "dim"), [((2, 4, 6, 5), 1), ((2, 4, 6, 5), 3), ((4, 9), 0), ((2, 9, 4), 1)]
)
def test_a_wrong_channel_is_found_in_any_dimension(shape, dim, block, monkeypatch):
    monkeypatch.setattr(value_difference, "_BLOCK_ELEMENTS", block)
    before, after = torch.ones(shape), torch.ones(shape)
    after.select(dim, 3).add_(1)
    last = tuple(3 if axis == dim else size - 1 for axis, size in enumerate(shape))
    after[last] = 2.5
    found = compared(before, after).difference
    assert (found.channels.dim, found.channels.worst, found.channels.share) == (dim, 3, 1)
    assert found.worst == Position(last, 1, 2.5)


def test_an_error_of_a_tenth_is_20_decibels():
    found = compared(torch.full((3,), 10.0), torch.full((3,), 11.0))
    assert found.difference.sqnr == pytest.approx(20)


@pytest.mark.parametrize(
    "tensor",
    [torch.empty(0, 3), torch.full((2, 2), NAN), torch.full((3,), 7.0), torch.tensor(1), 5],
)
def test_a_tensor_without_two_numbers_has_no_histogram(tensor):
    found = compared(tensor, tensor)
    assert (found.histogram, found.difference) == (None, TensorDifference(0))


def test_a_tensor_of_nans_has_no_range():
    found = compared(torch.arange(2.0), torch.full((2,), NAN))
    assert (found.after.least, found.after.mean, found.after.nans) == (None, None, 2)
    assert found.histogram.after == ()


def test_bools_are_counted_and_have_no_sqnr():
    found = compared(torch.tensor([True, True, False]), torch.tensor([True, False, False]))
    assert (found.histogram.before, found.histogram.after) == ((1, 2), (2, 1))
    assert (found.difference.unequal, found.difference.sqnr) == (1, None)


def test_large_integers_are_told_apart():
    found = compared(torch.tensor([2**60]), torch.tensor([2**60 + 1]))
    assert found.after.greatest == 2**60 + 1
    assert (found.histogram.before, found.histogram.after) == ((1, 0), (0, 1))
    assert (found.difference.unequal, found.difference.is_rounding) == (1, False)


def test_a_packed_tensor_has_only_its_type():
    packed = torch.zeros(2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    found = compared(packed, torch.zeros(2))
    assert (found.before.type, found.before.count) == ("f4_e2m1fn_x2[2]", None)
    assert found.difference is None


def test_each_bin_of_integers_holds_as_many_of_them():
    every = torch.arange(-120, 120, dtype=torch.int8)
    assert compared(every, every).histogram.before == (6,) * 40


def test_a_narrower_float_is_the_same_within_rounding():
    before = torch.linspace(0, 1, 10)
    found = compared(before, before.half())
    assert (found.after.type, found.difference.is_rounding) == ("f16[10]", True)


@pytest.mark.parametrize("shape", [(1, 3, 4, 4), (1, 4, 4, 4)])
def test_moved_dimensions_are_moved_back(shape):
    before = torch.arange(math.prod(shape)).float().view(shape)
    found = compared(before, before.permute(0, 2, 3, 1).contiguous()).difference
    assert found == TensorDifference(0, "permute(0, 3, 1, 2)")


def test_another_memory_format_shows_in_the_type_alone():
    before = torch.arange(24.0).view(1, 2, 3, 4)
    found = compared(before, before.to(memory_format=torch.channels_last))
    assert (found.after.type, found.difference) == (
        "f32[1,2,3,4] order 0,2,3,1",
        TensorDifference(0),
    )


def test_other_shapes_are_compared_only_if_they_have_as_many_elements():
    before = torch.arange(6.0)
    assert compared(before, before.view(2, 3)).difference == TensorDifference(0, "reshape(6)")
    assert compared(before, before[:4]).difference == "they have other shapes"


def test_integers_are_compared_with_floats_only_by_their_own_scale():
    floats, integers = torch.tensor([0.0, 1.0]), torch.tensor([-4, -2], dtype=torch.int8)
    assert "no single scale" in compared(floats, integers).difference
    args = QuantArgs("output", "folded", dtype="i8", scale=0.5, zero_point=-4)
    found = compare(result_of(floats), result_of(integers, [args]))
    assert found.difference == TensorDifference(0)
    assert found.after.remark == "dequantized with scale 0.5 and zero point -4"


def test_an_attention_mask_does_not_flatten_the_histogram():
    scores = torch.tensor([-1e9, -1e9, 0.0, 1.0])
    histogram = compared(scores, scores).histogram
    assert (histogram.edges[0], histogram.edges[-1], histogram.masked) == (0, 1, 4)


def test_the_largest_floats_do_not_overflow():
    huge = torch.tensor([[-1e308, 1e308], [1e308, 1e308]], dtype=torch.float64)
    found = compared(huge, huge / 2)
    assert (found.before.mean, sum(found.histogram.before)) == (5e307, 4)
    assert found.difference.worst.index == (0, 0)
