"""Reading a weight never harms it or the process, whatever has become of its memory."""

import hashlib
import os

import pytest
import torch
from torch import fx, nn

import graphscope as gs


def constant_of(weight):
    holder = nn.Module()
    holder.register_buffer("weight", weight)
    graph = fx.Graph()
    graph.output(graph.get_attr("weight"))
    return gs.snapshot(fx.GraphModule(holder, graph))["weight"].constant


VIEWS = {
    "at an offset": lambda flat: flat[1],
    "transposed": lambda flat: flat[1].t(),
    "tiny": lambda flat: flat[1, -1, -4:],
}


@pytest.mark.parametrize("left", [0, 1000])
@pytest.mark.parametrize("view", VIEWS)
def test_a_weight_whose_storage_was_freed_has_no_digest(view, left):
    flat = torch.randn(2, 256, 256)
    weight = VIEWS[view](flat)
    assert constant_of(weight).digest
    flat.untyped_storage().resize_(left)
    constant = constant_of(weight)
    assert (constant.shape, constant.digest, constant.values) == (weight.shape, None, None)
    assert flat.untyped_storage().nbytes() == left


@pytest.mark.parametrize("left", [0, 300_000])
@pytest.mark.parametrize("view", VIEWS)
def test_a_weight_whose_file_was_cut_has_no_digest(view, left, tmp_path):
    flat = torch.randn(2, 256, 256)
    path = tmp_path / "flat.pt"
    torch.save(flat, path)
    weight = VIEWS[view](torch.load(path, mmap=True))
    assert constant_of(weight).digest == constant_of(VIEWS[view](flat)).digest is not None
    os.truncate(path, left)
    constant = constant_of(weight)
    assert (constant.digest, constant.values) == (None, None)


def test_a_weight_may_be_freed_by_a_step_and_swapped_after_it():
    module = fx.symbolic_trace(nn.Linear(64, 64))
    with gs.record() as trace:
        with gs.step("free", module):
            module.weight.untyped_storage().resize_(0)
        torch.utils.swap_tensors(module.bias, nn.Parameter(torch.zeros(64)))
    assert trace.steps[0].before["weight"].constant.digest
    assert trace.steps[0].after["weight"].constant.digest is None


def test_a_tensor_of_zeros_without_memory_is_not_read():
    assert constant_of(torch._efficientzerotensor(4096)).digest is None


def test_the_digest_of_a_small_weight_is_that_of_its_bytes():
    weight = torch.arange(100, dtype=torch.uint8)[10:]
    assert constant_of(weight).digest == hashlib.sha1(bytes(range(10, 100))).hexdigest()[:16]


def test_only_scales_and_zero_points_keep_an_outline():
    import torch.ao.quantization.fx._decomposed

    class Dequantize(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("a", torch.ones(128, 2, dtype=torch.int8))
            self.register_buffer("b", torch.arange(128.0))
            self.register_buffer("c", torch.zeros(128, dtype=torch.int64))

        def forward(self):
            op = torch.ops.quantized_decomposed.dequantize_per_channel.default
            return op(self.a, self.b, self.c, 0, -127, 127, torch.int8)

    snapshot = gs.snapshot(torch.export.export(Dequantize(), ()))
    assert snapshot["b_a"].constant.outline is None
    assert snapshot["b_b"].constant.outline == tuple((n, n + 1) for n in range(0, 128, 2))
    assert snapshot["b_c"].constant.outline == ((0, 0),) * 64
