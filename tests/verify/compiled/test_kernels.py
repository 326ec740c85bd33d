"""Inductor's kernels and patterns, with a real C++ compiler."""

from unittest import mock

import pytest
import torch
from torch import nn
from torch._functorch import config as aot_config
from torch._inductor import config
from torch._inductor import pattern_matcher as patterns
from torch._inductor.codecache import FxGraphCache
from torch._inductor.lowering import lowerings
from torch.nn import functional

import graphscope as gs
from tests.cases import compiles
from tests.verify.compiled.stories import aten, faults, leaf, message, outcomes, verified

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:graphscope")]


def lowering(op, instead):
    return mock.patch.dict(lowerings, {op.default: lowerings[instead.default]})


def test_a_wrong_lowering_is_an_error_on_the_first_kernel_that_differs():
    layers = nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.ReLU()
    with lowering(aten.tanh, instead=aten.sigmoid), torch.no_grad():
        trace = verified(nn.Sequential(*layers), torch.randn(4, 8))
    assert faults(trace) == [("codegen", ["tanh"])]
    assert "in kernel cpp_fused_tanh_1," in message(trace)
    wrong = [(row.step.name, row.secondary) for row in trace.checks if row.outcome == "differs"]
    assert wrong == [("inductor", True), ("codegen", False)]


def test_a_wrong_lowering_in_the_backward_graph_is_found_in_spite_of_a_dropout():
    def function(x):
        return functional.dropout(x.sin().t(), 0.3)

    with lowering(aten.cos, instead=aten.sin):
        trace = verified(function, leaf(4, 8), backward=True)
    ((name, nodes),) = faults(trace)
    assert (name, "cos" in nodes) == ("codegen", True)
    assert "the gradient of l_x_ differs" in message(trace)
    kernels = [
        (row.method, row.outcome)
        for row in trace.checks
        if row.kind == "final" and row.step.name == name
    ]
    assert kernels == [("forward", "same"), ("backward", "differs")]


def test_a_wrong_kernel_from_the_cache_is_an_error_on_the_cache_hit(monkeypatch, tmp_path):
    monkeypatch.setattr(FxGraphCache, "_get_tmp_dir", staticmethod(lambda: str(tmp_path)))
    x = torch.randn(4, 8)
    with config.patch(fx_graph_cache=True), aot_config.patch(enable_autograd_cache=False):
        with lowering(aten.tanh, instead=aten.sigmoid):
            torch.compile(lambda x: x.tanh() + 1)(x)
        trace = verified(lambda x: x.tanh() + 1, x)
    assert faults(trace) == [("cache hit", ["add"])]
    assert outcomes(verified(lambda x: x.tanh() + 1, x), "final") == ["same", "same"]


def _multiplying_pattern():
    matcher = patterns.PatternMatcherPass()
    quotient = patterns.CallFunction(aten.div.Tensor, patterns.Arg(), patterns.Arg())
    negation = patterns.CallFunction(aten.neg.default, patterns.Arg())

    @patterns.register_graph_pattern(quotient, pass_dict=matcher)
    def hasty_division(match, x, divisor):
        match.replace_by_example(lambda x: x * divisor, [x])

    @patterns.register_graph_pattern(negation, pass_dict=matcher)
    def sound_negation(match, x):
        match.replace_by_example(lambda x: x * -1, [x])

    return matcher


def test_of_the_patterns_that_a_pass_applied_the_wrong_one_is_named():
    with config.patch(post_grad_custom_post_pass=_multiplying_pattern().apply):
        trace = verified(lambda x: (-x).sin() / 4, torch.randn(4))
    assert message(trace).endswith("Inductor's pattern hasty_division matched there.")


@pytest.mark.parametrize(
    ("case", "control", "step", "seen"),
    [
        (compiles.attention_with_permuted_key, (0, 1, 3, 2), "pass_pattern_0", "_sfdp_pattern_2"),
        (compiles.backup_before_update, 2, "remove_noop_ops", "copy"),
        (compiles.mirror_added_in_place, False, "codegen", "rev, add and copy_"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_reported_fault_is_named_once_if_torch_still_has_it(case, control, step, seen):
    with gs.record(verify=True) as trace:
        is_wrong = case()
    assert is_wrong or torch.__version__ >= "2.14"
    assert [name for name, _ in faults(trace)] == ([step] if is_wrong else [])
    assert not is_wrong or seen in message(trace)
    with gs.record(verify=True) as trace:
        assert not case(control)
    assert (faults(trace), outcomes(trace, "final")) == ([], ["same", "same"])
