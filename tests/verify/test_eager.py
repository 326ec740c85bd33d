"""The first end: an export against the eager model."""

import random

import pytest
import torch
from torch import nn
from torch.export import Dim, export

import graphscope as gs
from graphscope.execute.jobs import launch
from tests.cases import ends
from tests.cases.missed import Binary, Unary
from tests.verify.stories import Branches, Total, checks, faults

X = ends.random(2, 4)


def exported(model, *args, **options):
    with gs.record(verify=True) as trace:
        export(model, args, **options)
    return trace


def first_end(trace):
    ((_, check),) = checks(trace, "eager")
    return check


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return (x.sin() * self.calls).cos()


@pytest.mark.parametrize("strict", [False, True])
def test_a_counter_that_export_froze_shows_on_the_second_call(strict):
    model = Counting()
    trace = exported(model, X, strict=strict)

    assert faults(trace) == [("export", "mul")]
    assert "on a second call" in trace.findings[0].message
    assert model.calls == 0


def test_pythons_own_random_numbers_are_frozen_too():
    trace = exported(Unary(lambda x: (x + random.random()).exp()), X)
    assert faults(trace) == [("export", "add")]


def test_one_tensor_as_two_examples_fuses_the_inputs():
    with gs.record(verify=True) as trace:
        ends.one_example_twice()
        ends.one_example_twice_control()

    assert faults(trace) == [("export", "sub", "x", "y")]
    assert "took x and y for one input" in trace.findings[0].message


def test_that_is_found_for_integers_and_for_zeros():
    for tensor in (torch.ones(3, dtype=torch.int64), torch.zeros(3)):
        trace = exported(Binary(lambda x, y: x - 2 * y), tensor, tensor)
        assert first_end(trace).inputs == "distinct values"
        assert first_end(trace).outcome == "differs"


def test_a_path_for_export_alone_that_is_wrong_on_the_users_data():
    model = Unary(lambda x: x.neg() if torch.compiler.is_exporting() else x.abs())
    trace = exported(model, -X.abs(), dynamic_shapes=({0: Dim("rows", max=8)},))
    assert first_end(trace).outcome == "same"
    with gs.record(data=[(-X.abs(),), (X,)]) as trace:
        export(model, (-X.abs(),))
    assert faults(trace) == [("export", "neg")]
    assert first_end(trace).inputs == "batch 2 of data="


class Options(nn.Module):
    def forward(self, x, times, *, more, flag=True):
        return {"sum": x * times + more["y"], "nothing": None, "three": 3}


def padded_encoder():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)
    padding = {"src_key_padding_mask": torch.tensor([[False, True]])}
    return exported(encoder.eval(), X[None], kwargs=padding)


HEALTHY = {
    "in training": lambda: exported(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout()), X),
    "with state": lambda: exported(Total(), X[0]),
    "a cond": lambda: exported(Branches(), X, X + 1),
    "kwargs": lambda: exported(Options(), X, 2, kwargs={"more": {"y": X + 1}, "flag": False}),
    "writing to its input": lambda: exported(Unary(lambda x: x.add_(1) * 2), X.clone()),
    "with a fused path": padded_encoder,
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_is_the_same(name):
    assert first_end(HEALTHY[name]()).outcome == "same"


def test_memory_that_is_not_set_is_no_fault():
    def with_garbage(x):
        return torch.empty_like(x) if torch.compiler.is_exporting() else x.exp()

    check = first_end(exported(Unary(with_garbage), X))
    assert check.detail == "its results depend on memory that it has not set"


def test_the_users_model_and_files_are_left_alone(tmp_path):
    class Logging(Total):
        def forward(self, x):
            if not torch.compiler.is_exporting():
                (tmp_path / "log").write_text("called")
            return super().forward(x)

    shared = Total().share_memory()
    assert first_end(exported(shared, X[0])).outcome == "same"
    assert shared.total.tolist() == [0.0] * 4

    check = first_end(exported(Logging(), X[0]))
    assert (check.outcome, check.detail) == (
        "not checked",
        "the eager model raises PermissionError",
    )
    assert not list(tmp_path.iterdir())


def test_without_a_fork_the_model_is_not_called(monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", False)
    model = Total().share_memory()
    memory = model.total.data_ptr()
    trace = exported(model, X[0])

    assert first_end(trace).outcome == "not checked"
    assert model.total.tolist() == [0.0] * 4 and model.total.data_ptr() == memory


class Smoothing(nn.Module):
    def __init__(self, features=torch.sin):
        super().__init__()
        self.features, self.before = features, None

    def forward(self, *inputs):
        now = self.features(*inputs)
        result = now if self.before is None else (now + self.before) / 2
        self.before = now.detach()
        return result


@pytest.mark.parametrize(
    "example",
    [X, torch.zeros(3), torch.tensor([3, 1, 2, 6]), torch.tensor([6]), torch.tensor([0])],
    ids=["floats", "zeros", "tokens", "one token", "token 0"],
)
def test_the_last_input_that_a_model_keeps_in_python_shows_on_the_second_call(example):
    features = torch.sin if example.is_floating_point() else nn.EmbeddingBag(7, 2)
    trace = exported(Smoothing(features), example[None])
    assert (first_end(trace).outcome, first_end(trace).inputs) == ("differs", "a second call")


def test_so_does_a_value_of_the_example_that_export_baked_in():
    peak = float(X.abs().max())
    model = Unary(lambda x: x / (peak if torch.compiler.is_exporting() else x.abs().max()))
    assert faults(exported(model, X)) == [("export", "div")]


def test_if_the_model_refuses_other_integers_the_floats_still_change():
    model = Smoothing(lambda x, at: x[at[0], at[1]])
    trace = exported(model, X, torch.tensor([[0, 1], [3, 2]]))
    assert (first_end(trace).outcome, first_end(trace).inputs) == ("differs", "a second call")


def test_if_the_graph_refuses_other_values_the_example_is_repeated():
    def one_hot(x):
        if torch.compiler.is_exporting():
            torch._assert_async(x.sum() == 1)
        return x.exp()

    with gs.record(verify=True) as trace:
        ends.lower(export(Unary(one_hot), (torch.tensor([0.0, 1.0]),)))

    assert first_end(trace).inputs == "the example and a second call"
    assert [each.rule for each in trace.findings if each.severity == "error"] == []


def test_masks_and_positions_stay_as_the_model_expects_them():
    class Shortcut(nn.Module):
        def forward(self, x, mask, positions):
            return x[positions] * mask if torch.compiler.is_exporting() else x * 1

    trace = exported(Shortcut(), X[0], torch.ones(4, dtype=torch.int64), torch.arange(4))
    assert first_end(trace).outcome == "same"
