"""The tests that are written for faults in the passes of backends and of Inductor."""

from functools import partial

import pytest
import torch
from torch._inductor import compile_fx

import graphscope as gs
from benchmarks import pass_tests
from benchmarks.planted_lowerings import _without_kernels
from benchmarks.source_faults import EDITS, planted
from tests.cases.compiles import compiling_afresh
from tests.experiments.pass_test import passes
from tests.experiments.pass_test.test_writer import assert_red_then_green, run_file

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name", ["arm_int8_table", "xnnpack_activation_lost", "xnnpack_int8_activation"]
)
def test_a_pass_whose_meaning_is_in_meta(name, tmp_path):
    assert pass_tests.write_test(name, tmp_path).ops <= 2
    with planted(EDITS[name]), pytest.raises(AssertionError, match="not close"):
        run_file(tmp_path / f"test_{name}.py")
    run_file(tmp_path / f"test_{name}.py")


def test_a_pattern_of_inductor_is_imported_with_its_matcher(tmp_path):
    backend = partial(compile_fx.compile_fx, inner_compile=_without_kernels)
    with (
        compiling_afresh(post_grad_custom_post_pass=passes.patterns.apply),
        gs.record(keep="PatternMatcherPass") as trace,
    ):
        torch.compile(lambda x: (x.sin() / 4).cos(), backend=backend)(torch.randn(3, 4))
    test = trace.find("PatternMatcherPass").save_test(tmp_path / "test_it.py")
    assert "        patterns.apply(module.graph)\n" in test.text
    assert_red_then_green(test)
