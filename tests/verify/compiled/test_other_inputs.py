"""The calls beyond the example: the batches of `data=`, and other values."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import graphscope as gs
from tests.verify.compiled.stories import faults, message, notes, returning, tried, verified

X = torch.tensor([0.5, -1.0, 2.0])
LARGE = X + 50
OTHER = "other values than the example's"


def clipping(module, inputs):
    return lambda *given: [result.clamp(max=10) for result in module(*given)]


class Difference(nn.Module):
    def forward(self, a, b, scale=1):
        return (a - b) * scale


class Decorated(nn.Module):
    @torch.no_grad()
    def forward(self, a, b):
        return a - b


@pytest.mark.parametrize(
    ("function", "example", "batch"),
    [
        (lambda a, b: a - b, (X, -X), {"b": X, "a": LARGE}),
        (Difference(), (X, -X), {"b": X, "a": LARGE}),
        (Difference(), (X, -X, 2), (LARGE, X)),
        (Decorated(), (X, -X), {"b": X, "a": LARGE}),
        (nn.ReLU(), (X,), {"input": LARGE}),
        (lambda d: d["a"] - d["b"], ({"a": X, "b": -X},), ({"b": X, "a": LARGE},)),
        (lambda d: d["a"] - d["b"], ({"a": X, "b": -X},), {"b": X, "a": LARGE}),
    ],
    ids=["function", "module", "constant", "decorated", "torch's", "keys", "bare dict"],
)
def test_a_batch_is_bound_by_name_and_by_key(function, example, batch):
    trace = verified(function, *example, backend=clipping, data=[batch])
    assert "on batch 1 of data=" in message(trace)


def test_a_batch_by_position_fits_a_call_by_name():
    with gs.record(verify=True, data=[(LARGE, X)]) as trace:
        torch.compile(lambda a, b: a - b, backend=clipping)(b=X, a=-X)
    assert "on batch 1 of data=" in message(trace)


@pytest.mark.parametrize(
    ("batch", "reason"),
    [
        ((torch.ones(4), torch.ones(4)), "no compiled graph takes (float32[4], float32[4])"),
        ({"a": LARGE, "c": X}, "no compiled graph takes ("),
        ((LARGE, X, 3), "an argument that is no tensor is not the compiled call's"),
    ],
    ids=["shape", "name", "constant"],
)
def test_a_batch_that_was_not_run_is_named(batch, reason):
    trace = verified(Difference(), X, -X, backend=clipping, data=[(X, X), batch])
    (note,) = notes(trace)
    assert note.startswith(f"The steps were not checked on batch 2 of data=: {reason}")
    assert tried(trace) == [("the example", "same"), ("batch 1 of data=", "same"), (OTHER, "same")]


def test_a_batch_that_a_recompiled_version_takes_counts_as_run():
    with gs.record(verify=True, data=[(torch.ones(5),)]) as trace:
        compiled = torch.compile(lambda x: x + 1, backend="eager")
        compiled(X)
        compiled(torch.ones(4))
    assert ("batch 1 of data=", "same") in tried(trace)
    assert notes(trace) == []


def test_a_fifth_batch_is_run():
    trace = verified(lambda x: x * 2, X, backend=clipping, data=[(X,)] * 4 + [(LARGE,)])
    assert "on batch 5 of data=" in message(trace)


def test_a_frame_after_a_graph_break_says_that_it_ran_on_no_batch():
    def function(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x * 2

    trace = verified(function, X, backend=clipping, data=[(LARGE,)])
    on_batches = [row for row in tried(trace) if "data=" in row[0]]
    assert on_batches == [("batch 1 of data=", "same"), ("the batches of data=", "not checked")]


def baking(module, inputs):
    results = module(*inputs)
    return lambda *given: results


def remembering(module, inputs):
    calls = []

    def function(*given):
        calls.append(module(*given))
        return calls[0]

    return function


@pytest.mark.parametrize(
    ("backend", "x"),
    [
        (baking, X),
        (baking, torch.zeros(3)),
        (baking, torch.tensor([[3, 0, 2]])),
        (baking, torch.arange(3)),
        (baking, torch.tensor(2)),
        (baking, torch.tensor([True, False])),
        (remembering, X),
    ],
    ids=["floats", "zeros", "tokens", "counting", "one token", "mask", "first call"],
)
def test_a_backend_that_always_gives_the_examples_result_is_named(backend, x):
    trace = verified(lambda x: x * 2, x, backend=backend)
    assert faults(trace) == [(backend.__name__, ["mul"])]
    assert f"on {OTHER}" in message(trace)


def test_a_backend_may_keep_the_weights():
    def freezing(module, inputs):
        frozen = {n: value.clone() for n, value in enumerate(inputs) if value is not X}
        return lambda *given: module(*(frozen.get(n, value) for n, value in enumerate(given)))

    layer = nn.Linear(3, 3)
    with torch.no_grad():
        trace = verified(lambda x, bias: layer(x) + bias, X, layer.bias, backend=freezing)
    assert tried(trace) == [("the example", "same"), (OTHER, "same")]


def test_other_values_keep_labels_valid_and_boundaries_sorted():
    def function(x, labels, bounds):
        return functional.cross_entropy(x, labels), torch.bucketize(x, bounds)

    def by_counting(*given):
        x, labels, bounds = given
        return functional.cross_entropy(x, labels), (x[..., None] > bounds).sum(-1)

    inputs = torch.randn(4, 9), torch.tensor([8, -100, 0, 1]), torch.linspace(-1, 1, 30)
    trace = verified(function, *inputs, backend=returning(by_counting))
    assert tried(trace) == [("the example", "same"), (OTHER, "same")]


def test_other_values_that_the_eager_function_is_not_made_for_blame_nobody():
    backend = returning(lambda x: ((x - 1).abs().sqrt(),))
    trace = verified(lambda x: (x - 1).sqrt(), torch.ones(3), backend=backend)
    assert tried(trace) == [("the example", "same"), (OTHER, "not checked")]
