"""Dynamo's graph against the user's eager code."""

import random

import pytest
import torch
from torch import nn

from tests.verify.compiled.stories import details, faults, leaf, message, outcomes, verified

X = torch.linspace(-1, 1, 4)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        if not torch.compiler.is_compiling():
            self.calls += 1
        return x + 1


@pytest.mark.parametrize(
    ("function", "x", "seen"),
    [
        (
            lambda x: x + (1 if torch.compiler.is_compiling() else 2),
            X,
            "the output differs by up to 1",
        ),
        (Counting(), X, "calls, after the call, differs by up to 1"),
        (
            lambda x: x + (x.detach() if torch.compiler.is_compiling() else x),
            leaf(4),
            "gradient of l_x_",
        ),
    ],
    ids=["result", "buffer", "gradient"],
)
def test_code_that_does_otherwise_while_it_is_traced_is_an_error_on_dynamo(function, x, seen):
    trace = verified(function, x, backend="eager")
    assert [name for name, _ in faults(trace)] == ["Dynamo"]
    assert seen in message(trace)


def test_a_dropout_hides_no_code_that_does_otherwise_while_it_is_traced():
    def function(x):
        return nn.functional.dropout(x) + (1 if torch.compiler.is_compiling() else 2)

    assert [name for name, _ in faults(verified(function, X, backend="eager"))] == ["Dynamo"]


def test_the_eager_run_changes_no_python_state():
    seen = []

    def function(xs, *rest, scale=1, **named):
        seen.append("call")
        return {"sum": xs[0] * scale + rest[0] * random.uniform(0, 1) + torch.rand(4)}

    trace = verified(function, [X], X, backend="eager")
    assert outcomes(trace, "eager")[-1] == "same"
    assert seen == ["call"]


def test_the_eager_run_writes_to_no_file(tmp_path):
    def function(x, log):
        if not torch.compiler.is_compiling():
            print("eager", file=log, flush=True)
            (tmp_path / "other.txt").write_text("eager")
        return x + 1

    with (tmp_path / "log.txt").open("w") as log:
        trace = verified(function, X, log, backend="eager")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("log.txt", "")]
    assert (faults(trace), outcomes(trace, "eager")) == ([], ["not checked"])


def test_a_hook_on_a_gradient_is_no_fault(monkeypatch):
    def function(x):
        y = x.sin()
        y.register_hook(lambda gradient: gradient * 2)
        return y.cos()

    monkeypatch.setattr("graphscope.verify.compiled.backward._engine_runs", lambda: False)
    trace = verified(function, leaf(4), backend="aot_eager", backward=True)
    assert faults(trace) == []
    assert outcomes(trace, "eager") + outcomes(trace, "final") == ["same"] * 3


def test_a_frame_is_not_run_past_a_graph_break():
    def function(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

    trace = verified(function, X, backend="eager")
    assert outcomes(trace, "eager") == ["not checked", "same"]
    assert "after a graph break" in details(trace, "eager")


@pytest.mark.slow
def test_the_fast_paths_of_a_transformer_are_no_fault():
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1
    ).eval()
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])
    with torch.no_grad():
        assert faults(verified(encoder, x, None, padding, backend="eager")) == []
        with torch.autocast("cpu", torch.bfloat16):
            assert faults(verified(encoder.layers[0], x, backend="aot_eager")) == []
