"""Tests of faults in real passes, run by pytest in a process that cannot import graphscope."""

from functools import partial

import pytest
import torch
from torch._inductor import compile_fx

import graphscope as gs
from benchmarks import pass_tests
from benchmarks.planted_lowerings import _without_kernels
from tests.cases.compiles import compiling_afresh
from tests.experiments.pass_test import passes
from tests.experiments.pass_test.test_writer import assert_red_then_green

pytestmark = pytest.mark.slow


def test_passes_whose_meaning_is_in_meta(tmp_path):
    names = ["arm_int8_rescale", "xnnpack_activation_lost"]
    for name in names:
        written = pass_tests.write_test(name, tmp_path)
        assert written.lines <= 40
    assert pass_tests.outcomes(tmp_path, with_faults=True) == dict.fromkeys(names, "failure")
    assert pass_tests.outcomes(tmp_path, with_faults=False) == dict.fromkeys(names, "passed")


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
