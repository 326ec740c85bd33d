"""Faults among passes that retrace the graph, in a user's pipeline and in a real backend's."""

import random

import pytest
import torch
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass

import graphscope as gs
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import cast, two_results
from tests.analysis.rules.test_quant_mismatch import quantized, rescale_dequantize, rounded

pytestmark = pytest.mark.slow

edge = ops.edge.aten


def rewriting(word, rewrite):
    """An ExportPass named Fault, which calls `rewrite(call, op, args)` for some operators."""

    class Fault(ExportPass):
        def call_operator(self, op, args, kwargs, meta):
            def call(op, *args, **kwargs):
                return ExportPass.call_operator(self, op, args, kwargs, meta)

            return rewrite(call, op, args) if word in op.__name__ else call(op, *args, **kwargs)

    return Fault()


def model(m, x):
    m.total.add_(x)
    return (rounded(x) * torch.randn(2, 4)).sin()


REWRITES = {
    "io-changed": (
        "sin",
        lambda call, op, args: call(edge.view_copy.default, call(op, *args), [8]),
    ),
    "frozen-randomness": ("randn", lambda call, _, args: call(edge.full.default, *args, 0.3)),
    "lost-mutation": ("add", lambda call, op, args: args[0]),
    "quant-mismatch": ("dequantize", lambda call, op, args: call(op, args[0], 0.2, *args[2:])),
}


@pytest.mark.parametrize("rule", REWRITES)
def test_a_fault_is_pinned_on_its_position_among_retracing_passes(rule):
    from executorch.exir import EdgeCompileConfig, to_edge

    position = random.Random(rule).randrange(5)
    passes = [ExportPass() for _ in range(4)]
    passes.insert(position, rewriting(*REWRITES[rule]))
    with gs.record() as trace:
        program = p.exported(model, total=torch.zeros(2, 4))
        config = EdgeCompileConfig(_check_ir_validity=False)
        lowered = to_edge(program, compile_config=config).transform(passes)
        lowered.to_backend(p.partitioner(p.tag_all)).transform([ExportPass()])
    (finding,) = p.faults(trace)
    assert finding.rule == rule
    assert finding.step.index == trace.find("transform").children[position].index


def test_a_fault_among_xnnpacks_own_passes_is_found(monkeypatch):
    from executorch.backends.xnnpack import _passes
    from executorch.backends.xnnpack._passes.xnnpack_pass import XNNPACKPass

    from tests.cases import lowerings

    class Rescale(XNNPACKPass):
        def call(self, module):
            return p.as_pass(rescale_dequantize)(module)

    create = _passes.XNNPACKPassManager.__init__

    def with_fault(manager, *args, **kwargs):
        create(manager, *args, **kwargs)
        manager.passes.insert(random.Random(3).randrange(len(manager.passes)), Rescale)

    monkeypatch.setattr(_passes.XNNPACKPassManager, "__init__", with_fault)
    program = p.exported(lambda _, x: rounded(rounded(rounded(x) + rounded(x.flip(0))).relu()))
    trace = p.record(lowerings._lower_to_xnnpack, program, raises=Exception)
    assert p.blamed(trace, "quant-mismatch") == [("quant-mismatch", "Rescale")]


def test_passes_outside_any_stage_are_judged_graph_by_graph():
    def edit(module, change):
        with gs.step(change.__name__, module):
            change(module)

    def interleave():
        first, second = (two_results().module(check_guards=False) for _ in range(2))
        edit(first, cast(torch.float16))
        edit(second, cast(torch.bfloat16))
        edit(first, cast(torch.float32))

    assert p.blamed(p.record(interleave)) == [("io-changed", "cast_to_bfloat16")]


def test_the_pass_inside_a_pass_is_blamed():
    def outer(module):
        p.PassManager([p.as_pass(p.remake_calls), p.as_pass(rescale_dequantize)])(module)

    trace = p.record(p.under_pass_manager, quantized(), p.edits_around(outer, seed=0))
    assert p.blamed(trace) == [("quant-mismatch", "rescale_dequantize")]


def test_the_same_fault_in_two_methods_is_two_findings():
    from executorch.exir import EdgeCompileConfig, to_edge

    def lower():
        config = EdgeCompileConfig(_check_ir_validity=False)
        both = to_edge({"a": quantized(), "b": quantized()}, compile_config=config)
        both.transform([p.as_pass(rescale_dequantize)]).to_backend(p.partitioner(p.tag_all))

    assert [finding.step.method for finding in p.faults(p.record(lower))] == ["a", "b"]
