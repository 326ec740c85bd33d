"""The tracing of a joint graph, and its split."""

import pytest
import torch
from functorch.compile import default_partition, make_boxed_func, nop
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
