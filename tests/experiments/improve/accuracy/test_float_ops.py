"""Leaving ops in float under PT2E: the set, the code to paste, and `applied()`."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn
from torch.export import export
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import ComposableQuantizer

import graphscope as gs
from tests.cases import fixes as cases
from tests.cases.float_layers import (
    DATA,
    Spiked,
    calibrated,
    convert,
    decibels,
    int8_matrices,
    pasted,
    quantizer,
    spiked,
)


def improve(program, lower, data=DATA, target=25):
    (fix,) = gs.improve(program, lower, data, target, topics="accuracy")
    return fix


def modules_of(fix, variable="FLOAT_OPS"):
    return sorted({module for module, *_ in pasted(fix)[variable]})


@pytest.fixture(scope="module")
def fix():
    return improve(spiked(), convert)


@pytest.mark.slow
def test_outliers_in_the_stream_need_down_and_the_add_of_both_blocks():
    program, _, data = cases.outliers_in_the_stream()
    fix = improve(program, lambda p: convert(p, data=data), data)

    assert fix.message.startswith(
        "Leaving the layers blocks.1.down, blocks.4.down, blocks.1 (add) and blocks.4 (add) in "
    )
    assert fix.message.endswith("10 of 12 layers with weights stay quantized.")
    assert fix.before.figures[0].sqnr < 7 < 33 < fix.after.figures[0].sqnr


@pytest.mark.slow
def test_a_fix_is_timed_in_the_runtime_and_its_pasted_code_gives_its_figure():
    def finish(converted):
        quantized = export(converted, DATA[0])
        edge = to_edge_transform_and_lower(quantized, partitioner=[XnnpackPartitioner()])
        return edge.to_executorch()

    fix = improve(spiked(), lambda program: finish(convert(program)))
    assert "measured in ExecuTorch's runtime" in fix.message
    assert "Time is CPU time on this machine, from 32 interleaved runs." in str(fix)
    assert fix.after.figures[0].ops_outside <= fix.before.figures[0].ops_outside

    code, prepared = pasted(fix), calibrated(spiked())
    code["leave_in_float"](prepared, code["FLOAT_OPS"])
    lowered = finish(quantize_pt2e.convert_pt2e(prepared))
    assert cases.sqnr(spiked(), lowered, DATA) == pytest.approx(fix.after.figures[0].sqnr, abs=0.01)
    assert cases.int8_weights(lowered) == 1


@pytest.mark.slow
def test_the_control_needs_nothing_in_float():
    program, _, data = cases.outliers_in_the_stream_control()
    fixes = gs.improve(program, lambda p: convert(p, data=data), data, 25, topics="accuracy")
    assert list(fixes) == []
    assert fixes.lowerings == 1
    assert fixes.notes[0].startswith("Nothing needs to stay in float")


@pytest.mark.slow
def test_an_outlier_in_the_first_block_is_found_there():
    torch.manual_seed(1)
    fix = improve(export(cases.Encoder(2, {0: 30}).eval(), DATA[0]), convert)
    assert fix.message.startswith("Leaving the layers blocks.0.down and blocks.0 (add) in float")


def test_the_edit_is_a_named_step(fix):
    outermost = [step.name for step in fix.after.steps if step.parent is None]
    assert outermost == ["module", "prepare_pt2e", "leave_in_float", "convert_pt2e"]


def test_unchanged_code_gets_the_fix_with_other_calibration_data(fix):
    with fix.applied():
        converted = convert(spiked(), data=DATA[:1])
    assert int8_matrices(converted) == 1
    assert decibels(converted, Spiked()) > 20


def test_other_models_in_the_block_are_left_alone(fix):
    unlike = export(nn.Sequential(nn.Linear(32, 32)), DATA[0])
    with fix.applied():
        assert int8_matrices(convert(unlike)) == 1
        with pytest.warns(RuntimeWarning, match="has other weights"):
            assert int8_matrices(convert(spiked(seed=1))) == 3
        assert int8_matrices(convert(spiked())) == 1


def test_a_block_that_converts_only_another_model_is_warned_of(fix):
    unlike = export(nn.Sequential(nn.Linear(32, 32)), DATA[0])
    told = pytest.warns(RuntimeWarning, match="gave convert_pt2e no model that it applies to")
    with told, fix.applied():
        convert(unlike)


@pytest.mark.filterwarnings("error:graphscope")
def test_a_block_that_converts_the_model_is_not_warned_of(fix):
    with fix.applied():
        assert int8_matrices(convert(spiked())) == 1


def test_the_code_survives_a_new_layer_before_its_own(fix):
    class Longer(Spiked):
        def __init__(self):
            super().__init__()
            self.stem = nn.Linear(32, 32)

        def forward(self, x):
            return super().forward(self.stem(x))

    code, prepared = pasted(fix), calibrated(export(Longer(), DATA[0]))
    code["leave_in_float"](prepared, code["FLOAT_OPS"])
    assert decibels(quantize_pt2e.convert_pt2e(prepared), Longer()) > 30


def test_the_code_raises_if_a_layer_is_gone(fix):
    code, prepared = pasted(fix), calibrated(export(nn.Sequential(nn.Linear(32, 32)), DATA[0]))
    with pytest.raises(LookupError, match=r"'first' no longer has 1 of aten\.linear\.default"):
        code["leave_in_float"](prepared, code["FLOAT_OPS"])


def test_the_code_raises_if_a_name_might_now_mean_another_op(fix):
    class Rectified(Spiked):
        def forward(self, x):
            return super().forward(x.relu())

    code, prepared = pasted(fix), calibrated(export(Rectified(), DATA[0]))
    with pytest.raises(LookupError, match=r"no longer has 1 of aten\.relu\.default"):
        code["leave_in_float"](prepared, code["FLOAT_OPS"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lower", "modules"),
    [
        (lambda p: convert(p, chosen=quantizer(is_dynamic=True)), ["second"]),
        (
            lambda p: convert(p, chosen=quantizer(is_qat=True), prepare="prepare_qat_pt2e"),
            ["", "first", "second"],
        ),
        (
            lambda p: quantize_pt2e.convert_pt2e(
                model=calibrated(p, ComposableQuantizer([quantizer()])), fold_quantize=False
            ),
            ["", "first", "second"],
        ),
    ],
    ids=["dynamic", "qat", "composed and not folded"],
)
def test_any_way_to_quantize_gets_its_fix(lower, modules):
    fix = improve(spiked(), lower, target=20)
    assert modules_of(fix) == modules
    assert fix.after.figures[0].sqnr > 20


@pytest.mark.slow
def test_arms_integer_profile_lowers_with_the_float_layers_outside():
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

    def lower(program):
        spec = TosaCompileSpec("TOSA-1.0+INT")
        arm = TOSAQuantizer(spec)
        arm.set_global(get_symmetric_quantization_config())
        quantized = export(convert(program, chosen=arm), DATA[0])
        return to_edge_transform_and_lower(quantized, partitioner=[TOSAPartitioner(spec)])

    fix = improve(spiked(), lower)
    assert {"first", "second"} <= set(modules_of(fix))
    assert "measured in PyTorch and not in the runtime. 1 of 3 layers" in fix.message
    assert fix.after.figures[0].sqnr > 30
    assert fix.after.figures[0].delegates == 1


@pytest.mark.slow
def test_a_float_layer_may_write_to_a_cache_and_the_users_weights_keep_their_gradients():
    class Cached(Spiked):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(32, 32))

        def forward(self, x):
            self.cache[:16] = self.first(x)
            return self.last(self.second(self.cache))

    def lower(program):
        with torch.no_grad():
            converted = convert(program)
        edge = to_edge_transform_and_lower(export(converted, DATA[0]), [], [XnnpackPartitioner()])
        return edge.to_executorch()

    model = Cached()
    program = export(model, DATA[0])
    fix = improve(program, lower)
    assert fix.before.figures[0].sqnr < 25 < fix.after.figures[0].sqnr
    assert fix.message.endswith("1 of 3 layers with weights stays quantized.")
    assert {row.module for row in fix.before.accuracy} == {"first", "second", "last"}
    with fix.applied():
        convert(program)
    assert all(weight.requires_grad for weight in (*model.parameters(), *program.parameters()))
