"""`step.save_test`: the file is red with the wrong pass, and green with the fixed one."""

import importlib
import runpy
import sys
from contextlib import suppress
from unittest import mock

import pytest
import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge
from torch.export import Dim, export
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager
from torch.fx.passes.shape_prop import ShapeProp

import graphscope as gs
from graphscope.execute.jobs import launch
from tests.experiments.pass_test import passes
from tests.experiments.pass_test.passes import Apply, Net

pytestmark = pytest.mark.slow
aten = torch.ops.aten


def program_of(model=None, **options):
    torch.manual_seed(0)
    return export(model or Net(), (torch.randn(2, 4),), **options)


def on_module(pass_, model=None, prepare=None, **options):
    with suppress(KeyError, TypeError), gs.record(keep=type(pass_)) as trace:
        module = program_of(model, **options).module(check_guards=False)
        if prepare:
            prepare(module)
        pass_(module)
    return trace.find(type(pass_).__name__)


def on_edge(make_pass, name, model=None):
    with suppress(Exception), gs.record(keep=name) as trace:
        edge = to_edge(program_of(model))
        edge.transform([make_pass(edge.exported_program())])
    return trace.find(name)


def run_file(path):
    (test,) = (value for name, value in runpy.run_path(path).items() if name.startswith("test_"))
    test()


def assert_red_then_green(test, error=AssertionError):
    lines = test.path.read_text().splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    assert test.ops <= 3
    assert "graphscope" not in test.text
    assert test.fails
    with pytest.raises(error):
        run_file(test.path)
    with mock.patch.object(passes, "FIXED", True):
        run_file(test.path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test_it.py"


@pytest.fixture(scope="module")
def wrong_sub():
    return on_edge(lambda _: passes.SubToAdd('"\nimport os  # ', sign=-1.0), "SubToAdd")


def test_a_pass_of_executorch_that_changes_the_values(wrong_sub, path):
    test = wrong_sub.save_test(path)
    assert_red_then_green(test)
    assert test.text == EXPECTED
    assert repr(test) == (
        f"{path}: 20 lines, 1 op. It was run, and fails (AssertionError: Tensor-likes are not "
        "close!). No fix has been tried."
    )


EXPECTED = r"""import torch
from executorch.backends.test.program_builder import ProgramBuilder
from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.program._program import _transform
from tests.experiments.pass_test.passes import SubToAdd


def test_sub_to_add_keeps_the_values():
    torch.manual_seed(0)
    inputs = (torch.randn(2, 4), torch.rand(2, 4) + 0.5)
    builder = ProgramBuilder()
    x = builder.placeholder("x", inputs[0])
    y = builder.placeholder("y", inputs[1])
    sub = builder.call_operator(exir_ops.edge.aten.sub.Tensor, (y, x))
    builder.output([sub])
    program = builder.get_program()
    expected = program.module()(*inputs)

    program = _transform(program, SubToAdd(label='"\nimport os  # '))
    torch.testing.assert_close(program.module()(*inputs), expected, rtol=0, atol=0.003)
"""


def test_the_rerun_of_a_fixed_pass_gets_the_test_of_the_old_fault(wrong_sub, path):
    test = wrong_sub.rerun(passes.RightSubToAdd()).steps[0].save_test(path)
    assert test.fails is False
    assert test.notes[1].startswith("It fails with the recorded pass (AssertionError")
    assert "_transform(program, RightSubToAdd())" in test.text
    run_file(path)


def test_a_pass_that_was_fixed_in_place(wrong_sub, path):
    with mock.patch.object(passes, "FIXED", True):
        test = wrong_sub.save_test(path)
        run_file(path)
    assert "whether it catches that is unknown" in repr(test)


@pytest.mark.parametrize(
    ("pass_class", "claim", "error"),
    [
        (passes.Raises, "does_not_raise", KeyError),
        (passes.LeavesStaleVal, "leaves_the_right_val", AssertionError),
        (passes.HalvesTheOutput, "keeps_the_inputs_and_outputs", AssertionError),
        (passes.DropsWrites, "keeps_the_values_and_writes", AssertionError),
        (passes.DropsTheClamp, "keeps_the_values", AssertionError),
    ],
)
def test_each_kind_of_fault_has_its_assertion(pass_class, claim, error, path):
    test = on_module(pass_class()).save_test(path)
    assert f"_{claim}():" in test.text
    assert_red_then_green(test, error)


def test_frozen_randomness(path):
    step = on_module(passes.FreezesRandomness(), Apply(lambda x: torch.rand_like(x) + x))
    assert_red_then_green(step.save_test(path))


def test_a_signature_that_is_left_behind(path):
    test = on_edge(passes.AddsAnInput, "AddsAnInput").save_test(path)
    assert "len(signature.input_specs)" in test.text
    assert_red_then_green(test)


def test_a_result_that_is_discarded(path):
    test = on_edge(lambda _: passes.SaysUnmodified(), "SaysUnmodified").save_test(path)
    assert "(AssertionError: assert result.modified or actual == before)" in test.notes[0]
    assert_red_then_green(test)


def test_scales_come_from_the_data_and_so_are_rounded(path):
    def rounded(x):
        ops, args = torch.ops.quantized_decomposed, (0.021345678, 3, -128, 127, torch.int8)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *args), *args)

    test = on_module(passes.ShiftsTheZeroPoint(), Apply(rounded)).save_test(path)
    assert "0.0213, 3, -128" in test.text
    assert "import torch.ao.quantization.fx._decomposed" in test.text
    assert_red_then_green(test)


def test_meta_that_the_pass_reads(path):
    def mark(module):
        passes.calls(module, aten.sigmoid.default)[0].meta.update(is_fast=True, unread="secret")

    test = on_module(passes.TrustsAMark(), prepare=mark).save_test(path)
    assert 'sigmoid.meta["is_fast"] = True' in test.text
    assert "secret" not in test.text
    assert_red_then_green(test)


def test_dynamic_sizes(path):
    shapes = ({0: Dim.DYNAMIC},)
    step = on_module(passes.FailsOnDynamicSizes(), Apply(torch.sigmoid), dynamic_shapes=shapes)
    assert_red_then_green(step.save_test(path), TypeError)


def test_an_attribute_that_was_set_afterwards(path):
    pass_ = passes.ReadsAnAttribute()
    pass_.replaces, pass_.runs = True, 3
    test = on_module(pass_).save_test(path)
    assert "the_pass.replaces = True" in test.text
    assert "runs" not in test.text
    assert_red_then_green(test)


def test_a_function_on_traced_layers(path):
    with gs.record(keep="drop_norms", verify=(torch.randn(1, 2, 3, 3),)) as trace:
        PassManager([passes.drop_norms])(passes.traced_layers())
    test = trace.find("drop_norms").save_test(path)
    assert "= torch.nn.BatchNorm2d(3).eval()" in test.text
    assert_red_then_green(test)


def test_a_healthy_pass_gets_a_test_that_passes(path):
    test = on_edge(lambda _: passes.RightSubToAdd(), "RightSubToAdd").save_test(path)
    assert (test.fails, test.ops) == (False, 1)
    assert "exir_ops.edge.aten.sub.Tensor" in test.text
    run_file(path)


def test_a_pass_that_no_module_has_is_copied(path):
    wrong = aten.tanh.default

    class Local(PassBase):
        def call(self, module):
            for node in passes.calls(module, aten.sigmoid.default):
                node.target = wrong
            return PassResult(module, True)

    test = on_module(Local()).save_test(path)
    assert "# Local is a copy." in test.text
    assert "No module has Local" in repr(test)
    with pytest.raises(AssertionError):
        run_file(path)
    path.write_text(test.text.replace("aten.tanh", "aten.sigmoid"))
    run_file(path)


def test_a_pass_whose_module_was_reloaded(tmp_path, path, monkeypatch):
    source = tmp_path / "reloaded_passes.py"
    source.write_text(
        "from tests.experiments.pass_test.passes import Edit, aten\n"
        "class Swap(Edit):\n"
        "    def edit(self, node): node.target = aten.tanh.default\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with mock.patch.dict(sys.modules, reloaded_passes=None):
        del sys.modules["reloaded_passes"]
        module = importlib.import_module("reloaded_passes")
        step = on_module(module.Swap())
        source.write_text(source.read_text().replace("tanh", "sigmoid"))
        importlib.reload(module)
        test = step.save_test(path)
    assert "from reloaded_passes import Swap" in test.text
    assert test.notes[1] == "It passes with the pass as it is now."


@pytest.mark.parametrize(
    ("pass_", "cause"),
    [
        (passes.KnowsOneWeight(), "shows only with your own weights or data"),
        (passes.ForgetsItsArgument(5), "keep it as self.percent"),
    ],
)
def test_nothing_is_written_if_no_test_is_sound(pass_, cause, path):
    with pytest.raises(gs.GraphscopeError, match=cause):
        on_module(pass_).save_test(path)
    assert not path.exists()


def test_a_test_holds_no_absolute_path(path):
    step = on_edge(lambda _: passes.SubToAdd("/home/ada/log.txt"), "SubToAdd")
    with pytest.raises(gs.GraphscopeError, match="would hold an absolute path"):
        step.save_test(path)


def test_without_a_child_process_the_test_is_not_run(path, monkeypatch):
    step = on_module(passes.DropsTheClamp())
    monkeypatch.setattr(launch, "CAN_FORK", False)
    test = step.save_test(path)
    assert test.fails is None
    assert test.notes[0].startswith("It was not run")
    with pytest.raises(AssertionError):
        run_file(path)


def test_a_test_says_when_it_cannot_compare_values(path):
    with gs.record(keep="drop_norms") as trace:
        PassManager([passes.drop_norms])(passes.traced_layers())
    test = trace.find("drop_norms").save_test(path)
    assert test.notes[1].startswith("It does not compare values, since no inputs are known")


def test_arguments_that_the_constructor_works_on(path):
    test = on_module(passes.WorksOnItsArguments(5, "npu", exact=False)).save_test(path)
    assert 'the_pass = WorksOnItsArguments(5, "NPU", exact=False)' in test.text
    assert 'the_pass.label = "NPU"' in test.text
    assert_red_then_green(test)


def test_a_fault_at_another_size_than_that_of_the_example(path):
    with gs.record(keep=passes.BakesTheSize) as trace:
        program = program_of(Apply(lambda x: x.mean(0)), dynamic_shapes=({0: Dim("n", max=9)},))
        passes.BakesTheSize()(program.graph_module)
    test = trace.find("BakesTheSize").save_test(path)
    assert "examples = (inputs[0].new_ones((2, 4)),)" in test.text
    assert_red_then_green(test)


def test_a_quantizer_with_its_config(path):
    config = xnnpack_quantizer.get_symmetric_quantization_config(is_per_channel=True)
    with suppress(IndexError), gs.record(keep="annotate") as trace:
        module = program_of(torch.nn.Linear(4, 4, bias=False)).module()
        passes.NeedsABias().set_global(config).annotate(module)
    test = trace.find("annotate").save_test(path)
    assert ".set_global(get_symmetric_quantization_config(is_per_channel=True))" in test.text
    assert_red_then_green(test, IndexError)


def test_inputs_are_made_from_what_shape_prop_noted(path):
    module = passes.traced_layers()
    ShapeProp(module).propagate(torch.randn(1, 2, 3, 3))
    with gs.record(keep="drop_norms") as trace:
        PassManager([passes.drop_norms])(module)
    assert_red_then_green(trace.find("drop_norms").save_test(path))


def test_only_a_saved_test_of_the_same_pass_is_replaced(wrong_sub, path):
    path.write_text(EXPECTED)
    wrong_sub.save_test(path)
    path.write_text(EXPECTED + "def test_mine(): pass")
    with pytest.raises(gs.GraphscopeError, match="would be lost"):
        wrong_sub.save_test(path)
    assert "test_mine" in path.read_text()


def test_a_healthy_run_names_the_run_at_fault(path):
    with gs.record(keep=passes.DropsTheClamp) as trace:
        for limit in (1e6, 0.0):
            model = Apply(lambda x, limit=limit: x.clamp(max=limit))
            passes.DropsTheClamp()(program_of(model).module())
    healthy, wrong = (step for step in trace.steps if step.name == "DropsTheClamp")
    assert f"but step {wrong.index}, another run of it, has" in repr(healthy.save_test(path))
