"""What `torch.compile` builds inside `gs.skip` is apart from what it builds outside."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._dynamo.utils import counters
from torch._functorch import config as aot_config
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.pattern_matcher import (
    Arg,
    CallFunction,
    PatternMatcherPass,
    register_graph_pattern,
)
from torch.fx.passes.infra.pass_base import PassBase

import graphscope as gs
from tests.capture.small import retarget

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("afresh")]
aten = torch.ops.aten
X = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
Y = torch.tensor([[0.0, 1.0], [1.0, 0.0]])
RIGHT = [[2.0, 1.0], [4.0, 3.0]]
SWAPPED = [[3.0, 4.0], [1.0, 2.0]]


def product(x, y):
    """Inductor calls a library for it, and so needs no C++ compiler."""
    return x @ y


class SwapOperands(CustomGraphPass):
    def __call__(self, graph):
        for node in graph.find_nodes(op="call_function", target=aten.mm.default):
            node.args = node.args[::-1]

    def uuid(self):
        return "swaps the operands"


def test_the_caches_on_disk_neither_serve_a_skip_nor_keep_it(tmp_path, monkeypatch):
    def compiled():
        torch.compiler.reset()
        return torch.compile(product)(X, Y).tolist()

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    options = {"fx_graph_cache": True, "post_grad_custom_post_pass": SwapOperands()}
    with config.patch(options), aot_config.patch(enable_autograd_cache=True):
        with gs.skip("SwapOperands"):
            assert compiled() == RIGHT
        assert compiled() == SWAPPED
        with gs.skip("SwapOperands"):
            assert compiled() == RIGHT
        counters.clear()
        assert compiled() == SWAPPED
        assert counters["aot_autograd"]["autograd_cache_hit"] == 1


class SineToNegative(PassBase):
    def call(self, module):
        return retarget(module, torch.sin, torch.neg)


def test_a_compiled_function_is_without_the_pass_only_inside_the_block_and_its_thread():
    compilations = []

    def backend(module, inputs):
        compilations.append(module)
        SineToNegative()(module).graph_module.recompile()
        return module

    compiled = torch.compile(lambda x: torch.sin(x), backend=backend)
    assert torch.equal(compiled(X), -X)
    with gs.skip("SineToNegative"), ThreadPoolExecutor(1) as pool:
        assert torch.equal(compiled(X), X.sin())
        assert torch.equal(pool.submit(compiled, X).result(), -X)
        assert torch.equal(compiled(X), X.sin())
    assert len(compilations) == 2
    for _ in range(torch._dynamo.config.recompile_limit):
        with gs.skip("SineToNegative"):
            compiled(X)
    assert torch.equal(compiled(X), -X)


@pytest.mark.parametrize("name", ["swaps", "swap_operands"])
def test_patterns_are_skipped_all_together_or_one_by_one(name):
    patterns = PatternMatcherPass(pass_name="swaps")

    @register_graph_pattern(CallFunction(aten.mm.default, Arg(), Arg()), pass_dict=patterns)
    def swap_operands(match, x, y):
        match.output_node().args = y, x

    with config.patch(post_grad_custom_post_pass=patterns.apply):
        with gs.record(verify=True) as trace, gs.skip(name, "view_to_reshape", "pass_pattern_0"):
            assert torch.compile(product)(X, Y).tolist() == RIGHT
        assert torch.compile(product)(X, Y).tolist() == SWAPPED
    assert trace.find(name).skipped
    assert trace.findings == []
