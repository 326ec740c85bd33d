"""The user's batches reach a graph as a call of the model would bind them."""

from collections import OrderedDict

import pytest
import torch
from torch import fx, nn
from torch.export import export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from tests.cases import ends, lowerings
from tests.verify.stories import as_pass, calling, checks, drop, faults, notes

LARGE, ZERO = torch.full((3,), 50.0), torch.zeros(3)
A, B = ends.random(3), ends.random(3).flip(0)


class Keywords(nn.Module):
    def forward(self, a, b, gain=2.0, mask=None):
        return (a - b).clamp(max=10.0) * gain


class Nested(nn.Module):
    def forward(self, frames):
        return (frames["pairs"][0]["a"] - frames["pairs"][0]["b"]).clamp(max=10.0)


def frames(kind=dict, **tensors):
    return {"pairs": [kind(tensors)]}


def without_clamp(model, args, kwargs, **options):
    """The fault shows only if `a` is LARGE and `b` is ZERO."""
    with gs.record(**options) as trace:
        module = export(model, args, kwargs).module()
        with gs.step("wrong", module):
            as_pass(lambda module: drop(calling(module, "aten.clamp")))(module)
    return trace


CALLS = {
    "keywords": (Keywords, (), {"a": A, "b": B}, {"b": ZERO, "a": LARGE}),
    "no gain": (Keywords, (), {"a": A, "b": B, "gain": 2.0, "mask": None}, {"b": ZERO, "a": LARGE}),
    "by name": (Keywords, (A, B, 2.0), {}, {"b": ZERO, "a": LARGE}),
    "by position": (Keywords, (), {"b": B, "a": A}, (LARGE, ZERO)),
    "keys": (Nested, (frames(a=A, b=B),), {}, (frames(OrderedDict, b=ZERO, a=LARGE),)),
    "a bare dict": (Nested, (frames(a=A, b=B),), {}, frames(b=ZERO, a=LARGE)),
    "flat": (Nested, (frames(a=A, b=B),), {}, (LARGE, ZERO)),
}


@pytest.mark.parametrize("option", ["data", "verify"])
@pytest.mark.parametrize("name", CALLS)
def test_a_batch_is_bound_by_name_and_by_key(name, option):
    model, args, kwargs, batch = CALLS[name]
    trace = without_clamp(model(), args, kwargs, **{option: [batch] if option == "data" else batch})
    assert faults(trace) == [("wrong", "clamp")]
    assert notes(trace) == []


def test_a_misspelt_name_fits_nothing_and_is_shown():
    trace = without_clamp(Keywords(), (A, B), {}, data=[{"a": LARGE, "bb": ZERO}])
    assert notes(trace) == [
        "The steps were not checked on batch 1 of data=: "
        "no exported method takes (a=float32[3], bb=float32[3])."
    ]
    trace = without_clamp(Nested(), (frames(a=A, b=B),), {}, verify=(frames(a=LARGE, c=ZERO),))
    assert faults(trace) == []
    assert "fit no graph" in notes(trace)[0]


def test_a_traced_module_takes_the_names_of_its_parameters():
    module = fx.symbolic_trace(nn.Sequential(nn.ReLU(), nn.Tanh()))
    with gs.record(verify={"input": A}) as trace, gs.step("wrong", module):
        as_pass(lambda module: drop(module.graph.output_node().args[0]))(module)
    assert [step for step, *_ in faults(trace)] == ["wrong"]


class Fusion(nn.Module):
    def __init__(self):
        super().__init__()
        self.rgb, self.depth = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, rgb, depth):
        return self.rgb(rgb) + self.depth(depth)


def test_calibration_batches_are_bound_by_name_too():
    torch.manual_seed(0)
    example = {"rgb": torch.randn(16, 8) / 10, "depth": torch.randn(16, 8) * 10}
    with gs.record(verify=True) as trace:
        module = export(Fusion(), (), example).module()
        observed = prepare_pt2e(module, lowerings._xnnpack_quantizer())
        observed(depth=example["depth"], rgb=example["rgb"])
        convert_pt2e(observed)

    assert trace.figures[0].sqnr > 30
    assert faults(trace, "quant-loss") == []


@pytest.mark.parametrize("strict", [False, True])
def test_a_second_export_with_its_keywords_in_another_order_is_judged_by_name(strict):
    """Without `strict`, torch 2.13 hands them to the module in their order, and so swaps them."""
    with gs.record(data=[{"a": LARGE, "b": ZERO}]) as trace:
        module = export(Keywords(), (), {"a": A, "b": B}).module()
        program = export(module, (), {"b": B, "a": A}, strict=strict)
        ends.lower(program)

    is_right = torch.equal(program.module()(b=B, a=A), Keywords()(A, B))
    assert [step for step, *_ in faults(trace)] == ([] if is_right else ["export"])
    ((_, final),) = checks(trace, "final")
    assert final.outcome == ("same" if is_right else "differs")
