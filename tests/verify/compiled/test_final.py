"""The function that a backend returns, against the eager one."""

import ctypes
import os

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.nn import functional

import graphscope as gs
from graphscope.execute.jobs import deadlines, launch
from tests.cases.compiles import ResNet, ScaledTanh
from tests.verify.compiled.stories import (
    details,
    faults,
    leaf,
    message,
    outcomes,
    returning,
    tried,
    verified,
)

X = torch.linspace(-1, 1, 12).reshape(3, 4)


@pytest.mark.parametrize(
    ("function", "seen"),
    [
        (lambda x: (x.sin(),), "the output differs by up to 1.41"),
        (lambda x: (x.cos().double(),), "has dtype torch.float64 instead of torch.float32"),
        (lambda x: (x.cos_(),), "l_x_, after the call, differs"),
    ],
    ids=["result", "dtype", "write"],
)
def test_a_backend_that_returns_another_function_is_named(function, seen):
    trace = verified(lambda x: x.cos(), X.clone(), backend=returning(function))
    assert [name for name, _ in faults(trace)] == ["my_backend"]
    assert seen in message(trace)


def test_a_backend_that_loses_a_write_to_a_buffer_is_named():
    def forgetful(module, inputs):
        return lambda *given: module(*(tensor.clone() for tensor in given))

    trace = verified(nn.Sequential(nn.BatchNorm1d(4, affine=False)), X, backend=forgetful)
    assert [name for name, _ in faults(trace)] == ["forgetful"]
    assert "after the call" in message(trace)


def test_a_backend_that_loses_an_optimizers_step_is_named():
    model = nn.Linear(4, 4)
    model(X).sum().backward()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    assert faults(verified(optimizer.step, backend=returning(lambda *_: ()))) == [
        ("my_backend", [])
    ]
    assert {row.outcome for row in verified(optimizer.step, backend="aot_eager").checks} == {"same"}


def test_a_backend_whose_gradient_is_wrong_is_named():
    backend = returning(lambda x: (x.cos().detach() + x - x.detach(),))
    trace = verified(lambda x: x.cos(), leaf(4), backend=backend)
    assert faults(trace) == [("my_backend", ["l_x_"])]
    assert outcomes(trace, "final") == ["same", "differs"]


def detaching(module, inputs):
    return lambda *given: [result.detach() for result in module(*given)]


def test_a_backend_that_detaches_its_results_is_named_unless_no_gradient_is_wanted():
    trace = verified(lambda x: x.cos(), leaf(4), backend=detaching)
    assert faults(trace) == [("detaching", ["cos"])]
    assert "loses all gradients" in message(trace)
    with torch.no_grad():
        assert faults(verified(lambda x: x.cos(), leaf(4), backend=detaching)) == []


def test_a_function_that_is_wrong_twice_has_one_finding_and_one_row_that_is_not_secondary():
    trace = verified(lambda x: x.cos(), leaf(4), backend=returning(lambda x: (x.sin(),)))
    assert [row.secondary for row in trace.checks if row.outcome == "differs"] == [False, True]
    assert faults(trace) == [("my_backend", ["cos"])]


def test_a_dropout_that_a_backend_leaves_to_pytorch_hides_no_fault():
    def function(x):
        return functional.dropout(x, 0.3).cos()

    faulty = returning(lambda x: (torch.native_dropout(x, 0.3, True)[0].sin(),))
    assert faults(verified(function, X, backend=faulty)) == [("my_backend", ["cos"])]


def test_dropouts_in_another_order_or_with_masks_of_a_backends_own_are_no_fault():
    def function(x):
        return functional.dropout(x, 0.3), functional.dropout(x.cos(), 0.6)

    def reordered(x):
        second = functional.dropout(x.cos(), 0.6)
        return functional.dropout(x, 0.3), second

    trace = verified(function, X, backend=returning(reordered))
    assert outcomes(trace, "final") == ["same"]
    own = returning(
        lambda x: (torch.where(X > 0, x / 0.7, 0), torch.where(X > 0, x.cos() / 0.4, 0))
    )
    assert outcomes(verified(function, X, backend=own), "final") == ["not checked"]


def test_a_backward_that_never_runs_is_not_compiled_for_the_check():
    trace = verified(ScaledTanh(), torch.randn(2, 8), backend="aot_eager")
    assert outcomes(trace, "final") == ["same", "not checked"]
    assert "its backward graph was not compiled" in details(trace, "final")


def test_a_random_result_hides_no_other():
    def function(x):
        return x + torch.rand(4), x.cos()

    healthy = returning(lambda x: (x + 1 - torch.rand(4), x.cos()))
    trace = verified(function, X, backend=healthy)
    assert (faults(trace), outcomes(trace, "final")) == ([], ["not checked"])
    faulty = returning(lambda x: (x + 1 - torch.rand(4), x.sin()))
    assert faults(verified(function, X, backend=faulty)) == [("my_backend", ["cos"])]


def test_rounding_that_cancels_is_told_from_a_fault():
    def function(x):
        return (x + 1e4) - 1e4

    assert outcomes(verified(function, X, backend=returning(lambda x: (x * 1,))), "final") == [
        "same"
    ]
    trace = verified(function, X, backend=returning(lambda x: (x * 1.2,)))
    assert outcomes(trace, "final") == ["differs"]


def test_a_value_that_rounding_pushes_over_an_edge_is_no_fault():
    steps = torch.arange(1.0, 200)
    backend = returning(lambda x: ((x * (1 / 49) * 49).floor(),))
    assert not torch.equal((steps / 49 * 49).floor(), (steps * (1 / 49) * 49).floor())
    assert faults(verified(lambda x: (x / 49 * 49).floor(), steps, backend=backend)) == []


def test_a_fault_at_another_size_is_found_and_named_with_that_size():
    backend = returning(lambda size, x: (x.sum() / 6,))
    trace = verified(lambda x: x.mean(), torch.randn(6), backend=backend, dynamic=True)
    assert "on l_x_ of size [2]" in message(trace)


def test_no_size_is_tried_that_the_guards_rule_out():
    def function(x):
        return x + 1 if x.shape[0] % 3 == 0 and x.shape[0] > 4 else x

    trace = verified(function, torch.randn(6), backend="eager", dynamic=True)
    inputs = [words for words, _ in tried(trace)]
    assert inputs == ["the example", "l_x_ of size [12]", "other values than the example's"]


def test_the_users_data_is_tried():
    backend = returning(lambda x: (x * 1,))
    data = [(X.abs(),), (X,)]
    trace = verified(lambda x: x.relu(), X.abs(), backend=backend, data=data)
    assert "on batch 2 of data=" in message(trace)


def _crash():
    ctypes.string_at(0)


def _hang():
    while True:
        pass


@pytest.mark.parametrize(("fail", "seen"), [(_crash, "SIGSEGV"), (_hang, "still running")])
def test_a_function_that_dies_at_another_size_is_a_fault_and_does_no_harm(fail, seen, monkeypatch):
    def function(size, x):
        return (x + 1,) if size != 2 else fail()

    monkeypatch.setattr(deadlines, "after_run", lambda _: 3.0 if fail is _hang else 60.0)
    trace = verified(lambda x: x + 1, torch.randn(6), backend=returning(function), dynamic=True)
    assert "gives no result on l_x_ of size [2]" in message(trace)
    assert seen in message(trace)


def test_a_function_that_writes_a_cache_on_its_first_call_writes_it_only_for_the_user(tmp_path):
    def function(x):
        (tmp_path / str(os.getpid())).write_text("kernel")
        return (x.cos(),)

    trace = verified(lambda x: x.cos(), X, backend=returning(function))
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
    assert (faults(trace), outcomes(trace, "final")) == ([], ["not checked"])


def test_without_a_fork_nothing_of_the_users_is_run(monkeypatch):
    calls = []
    monkeypatch.setattr(launch, "CAN_FORK", False)
    backend = returning(lambda x: calls.append(x) or (x.cos(),))
    trace = verified(lambda x: x.cos(), X, backend=backend)
    assert len(calls) == 1
    assert outcomes(trace, "eager") == outcomes(trace, "final") == ["not checked"]


def _after_training():
    torch.compiler.reset()
    torch.manual_seed(0)
    counters.clear()
    model = ResNet().share_memory()
    torch.compile(model, backend="aot_eager")(torch.randn(2, 3, 6, 6)).sum().backward()
    tensors = [*model.buffers(), *(weight.grad for weight in model.parameters()), torch.rand(1)]
    return [tensor.tolist() for tensor in tensors], {kind: dict(n) for kind, n in counters.items()}


@pytest.mark.slow
def test_the_checks_change_no_buffer_gradient_counter_or_random_number():
    plain = _after_training()
    with gs.record(verify=True) as trace:
        assert _after_training() == plain
    assert outcomes(trace, "eager") + outcomes(trace, "final") == ["same"] * 3


def _overlapping():
    both = leaf(8).clone()
    return (lambda a, b: a.mul_(2) + b), (both[:4], both[2:6])


def _written_activation():
    return (lambda x: (x.mul_(2).sin(), x.view(-1), x)), (leaf(2, 4) * 1,)


def _views_and_numbers():
    return (lambda x: (x.exp()[0], x.exp().t(), x.t(), 3)), (leaf(2, 4),)


def _undefined_gradient():
    return (lambda x: (x.sin(), torch.where(x > 0, x.sqrt(), 0), x.max())), (leaf(6),)


def _half_precision():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).bfloat16()
    return layer, (torch.randn(2, 5, 8).bfloat16(),)


def _checkpointed():
    def layer(x):
        return functional.gelu(x).tanh()

    return (lambda x: torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)), (leaf(4),)


HEALTHY = [
    _overlapping, _written_activation, _views_and_numbers, _undefined_gradient, _half_precision,
    _checkpointed,
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("case", HEALTHY, ids=lambda case: case.__name__[1:])
def test_healthy_training_has_no_fault(case):
    function, inputs = case()
    trace = verified(function, *inputs, backend="aot_eager", backward=True)
    assert faults(trace) == []
    assert outcomes(trace, "eager") + outcomes(trace, "final") == ["same"] * 3
