"""The tracing of a joint graph, and its split."""

import pytest
import torch
from functorch.compile import default_partition, make_boxed_func, nop
from torch import nn
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention

from tests.verify.compiled.stories import (
    aten,
    decomposing,
    faults,
    leaf,
    message,
    outcomes,
    verified,
)


def outcome_of(trace, name):
    return next(row.outcome for row in trace.checks if row.step.name == name)


@pytest.mark.parametrize(
    ("sign", "expected"), [(-1, [("AOTAutograd", ["mul", "sigmoid", "neg"])]), (1, [])]
)
def test_a_wrong_decomposition_is_found_in_training(sign, expected):
    backend = decomposing({aten.silu.default: lambda x: x * torch.sigmoid(-x if sign < 0 else x)})
    trace = verified(lambda x: functional.silu(x.cos()) + 1, leaf(4, 8), backend=backend)
    assert faults(trace) == expected


@pytest.mark.parametrize(("backward", "has_engine"), [(False, True), (True, True), (True, False)])
def test_a_wrong_backward_decomposition_is_found_once(backward, has_engine, monkeypatch):
    if not has_engine:  # As in a child of a torch that was built for GPUs.
        monkeypatch.setattr("graphscope.verify.compiled.backward._engine_runs", lambda: False)
    backend = decomposing({aten.tanh_backward.default: lambda grad, y: grad * (1 - y)})
    trace = verified(lambda x: x.cos().tanh().exp(), leaf(4, 8), backend=backend, backward=backward)
    assert faults(trace) == [("AOTAutograd", ["mul_1", "rsub"])]
    assert "stands for the gradient of tanh" in message(trace)
    assert outcomes(trace, "final") == ["same", "differs" if backward else "not checked"]


@pytest.mark.parametrize(("tanh", "expected"), [(torch.sigmoid, "differs"), (None, "same")])
def test_a_dropout_that_is_decomposed_hides_no_wrong_decomposition(tanh, expected):
    table = get_decompositions([aten.native_dropout])
    table[aten.rand_like.default] = lambda x, **_: torch.rand(x.shape)
    if tanh is not None:
        table[aten.tanh.default] = tanh
    trace = verified(lambda x: functional.dropout(x).tanh(), leaf(4, 8), backend=decomposing(table))
    assert outcome_of(trace, "AOTAutograd") == expected


@pytest.mark.parametrize("dropout", [nn.Dropout(0.1), nn.Dropout1d(0.1)], ids=["plain", "channels"])
def test_a_dropout_hides_no_wrong_backward_decomposition(dropout):
    backend = decomposing({aten.silu_backward.default: lambda grad, x: grad * x.sigmoid()})
    model = nn.Sequential(dropout, nn.Linear(4, 8), nn.SiLU())
    trace = verified(model, torch.randn(5, 4), backend=backend, backward=True)
    ((name, nodes),) = faults(trace)
    assert (name, "sigmoid" in nodes) == ("AOTAutograd", True)
    wrong = [(row.kind, row.secondary) for row in trace.checks if row.outcome == "differs"]
    assert wrong == [("final", True), ("values", False)]


def test_a_dropouts_gradient_that_ignores_the_mask_is_found():
    backend = decomposing({aten.native_dropout_backward.default: lambda grad, _, by: grad * by})
    trace = verified(lambda x: functional.dropout(x), leaf(4, 8), backend=backend)
    assert outcome_of(trace, "AOTAutograd") == "differs"


@pytest.mark.parametrize(
    ("keeps", "scale", "expected"),
    [(torch.gt, 2, "same"), (torch.lt, 2, "same"), (torch.gt, 1, "differs")],
)
def test_a_users_decomposition_of_dropout_is_checked(keeps, scale, expected):
    def dropout(x, share, trains):
        mask = keeps(torch.rand_like(x), share)
        return x * mask * scale, mask

    backend = decomposing({aten.native_dropout.default: dropout})
    trace = verified(lambda x: functional.dropout(x, 0.5), leaf(4, 8), backend=backend)
    assert outcome_of(trace, "AOTAutograd") == expected


def test_a_wrong_backward_pass_is_told_by_a_gradient_that_is_more_than_rounding():
    def unscaling(module, inputs):
        for node in module.graph.nodes:
            if node.target is aten.native_dropout_backward.default:
                node.update_arg(2, 1.0)
        module.recompile()
        return make_boxed_func(module)

    # The gradient of a bias before a batch norm is zero.
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, affine=False), nn.Dropout(0.3))
    backend = aot_autograd(fw_compiler=nop, bw_compiler=unscaling)
    trace = verified(model, torch.randn(5, 4), backend=backend, backward=True)
    assert "changed the results: the gradient of 0.weight differs" in message(trace)


def test_tracing_under_autocast_is_checked():
    backend = decomposing({aten.tanh.default: torch.sigmoid})
    with torch.autocast("cpu", torch.bfloat16):
        trace = verified(lambda x: (x @ x).tanh(), torch.randn(4, 4), backend=backend)
    assert faults(trace) == [("AOTAutograd", ["sigmoid"])]


def test_a_partitioner_that_hands_the_backward_graph_the_wrong_tensor_is_named():
    def my_split(joint, inputs, **options):
        forward, backward = default_partition(joint, inputs, **options)
        output = forward.graph.output_node()
        result, first, second = output.args[0]
        output.args = ((result, second, first),)
        forward.recompile()
        return forward, backward

    backend = aot_autograd(fw_compiler=nop, partition_fn=my_split)
    trace = verified(lambda x: x.sin().exp(), leaf(4), backend=backend, backward=True)
    assert faults(trace) == [("my_split", ["backward/primals_1"])]
    assert "the gradient of l_x_ differs" in message(trace)


def test_a_backward_compiler_whose_function_is_wrong_is_named():
    def doubling(module, inputs):
        return make_boxed_func(lambda *saved: [2 * gradient for gradient in module(*saved)])

    backend = aot_autograd(fw_compiler=nop, bw_compiler=doubling)
    trace = verified(lambda x: x.sin(), leaf(4), backend=backend, backward=True)
    assert faults(trace) == [("doubling", ["primals_1"])]
    assert outcome_of(trace, "default_partition") == "same"


def test_gradients_that_no_later_step_answers_for_are_put_on_the_split():
    def overwriting(module, inputs):
        def run(*primals):
            result, saved = module(*primals)
            return result, saved + 1

        return make_boxed_func(run)

    backend = aot_autograd(fw_compiler=overwriting, bw_compiler=nop)
    trace = verified(lambda x: x.sin(), leaf(4), backend=backend, backward=True)
    assert faults(trace) == [("default_partition", ["forward/primals_1"])]
    assert message(trace).startswith("Only the gradients are wrong after default_partition.")


@pytest.mark.slow
def test_flex_attention_is_checked():
    query = torch.randn(1, 1, 8, 16)
    trace = verified(lambda q: flex_attention(q, q, q) + 1, query, backend="aot_eager")
    assert {row.outcome for row in trace.checks} == {"same"}
