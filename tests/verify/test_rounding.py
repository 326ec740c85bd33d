"""Cancellation and denormals are rounding, and hide no real fault."""

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs
from tests.verify.stories import aten, calling, outcomes

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *terms):
        return self.function(*terms)


def outcome(function, terms, edit):
    with gs.record(verify=True) as trace:
        module = export(Of(function), tuple(terms)).module()
        with gs.step("edit", module):
            edit(module)
    return outcomes(trace)["edit"]


def regroup(module):
    """Turns the first `(a op b) op c` into `a op (b op c)`."""
    calls = module.graph.nodes
    inner, outer, *_ = (node for node in calls if node.target in (aten.add.Tensor, aten.mul.Tensor))
    (a, b), c = inner.args, outer.args[1]
    inner.args, outer.args = (b, c), (a, inner)


def random(dtype, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64).to(
        dtype
    )


def cancelling(dtype, bits):
    """Three terms of size 1 whose sum is about `bits` times their last bit."""
    a, b, c = random(dtype, 3, 64)
    return a, b, bits * torch.finfo(dtype).eps * c - (a + b)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("bits", [0, 8])
def test_regrouping_terms_that_cancel_is_rounding(dtype, bits):
    assert outcome(lambda a, b, c: a + b + c, cancelling(dtype, bits), regroup) == "same"


def test_so_it_is_if_the_sum_is_scaled_up_afterwards():
    terms = cancelling(torch.float32, 8)

    assert outcome(lambda a, b, c: (a + b + c).div(1e-6).tanh(), terms, regroup) == "same"


def test_a_long_sum_may_be_taken_in_another_order():
    def backwards(module):
        calling(module, "aten.flip").update_arg(1, [1])

    x = random(torch.float32, 4, 4096)
    terms = [x - x.mean(1, keepdim=True)]

    assert outcome(lambda x: x.flip([]).sum(1), terms, backwards) == "same"


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_fault_after_terms_that_cancel_is_found(dtype):
    def regroup_and_negate(module):
        regroup(module)
        calling(module, "aten.div").update_arg(1, -1.0)

    terms = cancelling(dtype, 8)

    assert outcome(lambda a, b, c: (a + b + c) / 1.0, terms, regroup_and_negate) == "differs"


def test_a_floor_makes_no_fault_pass_for_rounding():
    def ceiling(module):
        calling(module, "aten.floor").target = aten.ceil.default

    terms = [torch.arange(64.0) % 4 + torch.arange(64) // 48 / 2]

    assert outcome(lambda x: x.floor(), terms, ceiling) == "differs"


def denormal(dtype):
    a, b, c = 0.5 + random(dtype, 3, 64).sigmoid() / 2
    return a * torch.finfo(dtype).tiny * (40 * torch.finfo(dtype).eps), b, c


@pytest.mark.parametrize("dtype", FLOATS)
def test_denormals_that_are_a_step_apart_are_rounding(dtype):
    a, b, c = denormal(dtype)

    assert outcome(lambda a, b, c: a * b * c, (a, b, c), regroup) == "same"
    assert outcome(lambda a, b, c: a * b * c, (a, b, c * 1000), regroup) == "same"


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_fault_among_denormals_is_found(dtype):
    def divide(module):
        calling(module, "aten.mul").target = aten.div.Tensor

    assert outcome(lambda a, b, c: a * b * c, denormal(dtype), divide) == "differs"


def scale_by(factor):
    def edit(module):
        product = calling(module, "aten.mul")
        product.args = (product.args[0], factor)

    return edit


def written_through_a_view(x):
    result = x.clone()
    result[1:].copy_((x[1:].bfloat16() * 1.0).float())
    return result, x.cos()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (x * 1.0, x.bfloat16()), "differs"),
        (lambda x: (x.bfloat16(), (x * 1.0).bfloat16()), "same"),
        (lambda x: (x.cos(), x.bfloat16().float() * 1.0), "same"),
        (written_through_a_view, "same"),
    ],
)
def test_an_output_has_the_tolerance_of_the_types_that_flow_into_it(function, expected):
    assert outcome(function, [torch.linspace(1, 2, 64)], scale_by(1.01)) == expected
