"""Only what is declared explains a difference, and it hides no other."""

from unittest import mock

import pytest
import torch
from torch import nn
from torch.export import export
from torchao.quantization.pt2e import move_exported_model_to_eval, quantize_pt2e

import graphscope as gs
from graphscope.plugins import registry
from graphscope.plugins.backend import Backend
from tests.cases.faults import Apply
from tests.cases.lowerings import _xnnpack_quantizer
from tests.verify.stories import aten, block, calling, drop, faults, notes, outcomes, swap_operands

quantized = torch.ops.quantized_decomposed


def edited(*edits, model=block, traits=()):
    """One step makes all the edits."""
    with gs.record(verify=True) as trace:
        module = export(*model()).module()
        with gs.step("mine", module, traits=traits):
            for edit in edits:
                edit(module)
    return trace


def declaring(**fields):
    return mock.patch.object(registry, "_BACKENDS", [*registry.backends(), Backend(**fields)])


def mark_all(module):
    for node in module.graph.nodes:
        node.meta["npu_visited"] = True


def fuse_relu(module):
    relu = calling(module, "aten.relu")
    relu.args[0].meta["npu_activation"] = "relu"
    drop(relu)


def test_an_unknown_meta_key_explains_nothing():
    assert faults(edited(swap_operands, mark_all)) == [("mine", "sub")]
    assert faults(edited(fuse_relu)) == [("mine", "relu")]
    assert edited(mark_all).findings == []


def test_a_declared_key_explains_the_difference_at_its_node_and_no_other():
    with declaring(meaningful_meta=("npu_activation",)):
        fused, also_swapped = edited(fuse_relu), edited(fuse_relu, swap_operands)

    assert faults(fused) == []
    assert "the meaning of linear is in meta['npu_activation']" in notes(fused)[0]
    assert faults(also_swapped) == [("mine", "sub")]


def test_one_pass_may_write_a_declared_key_and_later_ones_are_still_checked():
    with declaring(meaningful_meta=("npu_activation",)), gs.record(verify=True) as trace:
        module = export(*block()).module()
        with gs.step("describe", module):
            calling(module, "aten.linear").meta["npu_activation"] = "relu"
        with gs.step("remove", module):
            drop(calling(module, "aten.relu"))
        with gs.step("swap", module):
            swap_operands(module)

    assert outcomes(trace)["remove"] == "not checked"
    assert faults(trace) == [("swap", "sub")]


@torch.library.custom_op("graphscope_npu::relu", mutates_args=())
def npu_relu(x: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(x)


npu_relu.register_fake(torch.empty_like)


def use_npu_relu(module):
    calling(module, "aten.relu").target = torch.ops.graphscope_npu.relu.default


def test_a_kernel_is_a_stand_in_only_if_its_backend_says_so():
    assert faults(edited(use_npu_relu)) == [("mine", "relu")]
    with declaring(stand_in_kernels=("graphscope_npu::",)):
        assert outcomes(edited(use_npu_relu))["mine"] == "not checked"
        assert faults(edited(use_npu_relu, swap_operands)) == [("mine", "sub")]


def test_a_step_may_declare_that_it_changes_the_values():
    trace = edited(swap_operands, traits=["changes_values"])

    assert faults(trace) == []
    assert "it is meant to change them (buffer total differs by up to" in notes(trace)[0]


def round_after(operator, scale=0.05, scale_back=0.05):
    def edit(module):
        node, limits = calling(module, operator), (0, -128, 127, torch.int8)
        with module.graph.inserting_before(node.next):
            call = module.graph.call_function
            there = call(quantized.quantize_per_tensor.default, (node, scale, *limits))
            back = call(quantized.dequantize_per_tensor.default, (there, scale_back, *limits))
        node.replace_all_uses_with(back, lambda user: user is not there)

    return edit


def test_new_rounding_is_a_note_if_it_is_declared_and_else_a_warning():
    declared = edited(round_after("aten.linear"), traits=["quantizes"])
    (warning,) = edited(round_after("aten.linear")).findings

    assert (faults(declared), outcomes(declared)["mine"]) == ([], "quantized")
    assert warning.severity == "warning"
    assert warning.message.startswith("mine adds quantization, and does not declare it")
    assert 'traits=["quantizes"]' in warning.advice


def nearly_right_constant(module):
    calling(module, "aten.mul").update_arg(1, 0.501)


@pytest.mark.parametrize(
    ("edits", "node"),
    [
        ((round_after("aten.linear"), swap_operands), "sub"),
        ((round_after("aten.linear"), nearly_right_constant), "mul"),
        ((round_after("aten.linear", scale_back=0.06),), "dequantize_per_tensor_default"),
        ((swap_operands,), "sub"),
    ],
)
def test_a_step_that_quantizes_hides_no_fault_in_its_sqnr(edits, node):
    assert faults(edited(*edits, traits=["quantizes"])) == [("mine", node)]


@pytest.mark.parametrize(("error", "found"), [(1.0, []), (1.1, [("mine", "dequantized")])])
def test_a_weight_that_is_stored_in_integers_may_be_one_step_off(error, found):
    def store_weight(module):
        linear, weight = calling(module, "aten.linear"), module.linear.weight.detach()
        grid = (float(weight.abs().max()) / 100, 0, -128, 127, torch.int8)
        module.register_buffer("stored", quantized.quantize_per_tensor(weight * error, *grid))
        with module.graph.inserting_before(linear):
            operands = (module.graph.get_attr("stored"), *grid)
            target = quantized.dequantize_per_tensor.default
            linear.update_arg(1, module.graph.call_function(target, operands, name="dequantized"))

    assert faults(edited(store_weight, traits=["quantizes"])) == found


def conv_and_norm():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Hardtanh(-0.5, 0.5)
    return nn.Sequential(*layers), (torch.randn(2, 3, 6, 6),)


def wrong_limit(module):
    calling(module, "aten.hardtanh").update_arg(2, 0.4)


def test_convert_pt2e_answers_for_its_own_edit_beside_the_passes_that_quantize():
    def last_touch(module):
        wrong_limit(module)
        return module

    model, inputs = conv_and_norm()
    with gs.record(verify=True) as trace:
        module = export(model.eval(), inputs).module()
        observed = quantize_pt2e.prepare_pt2e(module, _xnnpack_quantizer(is_per_channel=True))
        observed(*inputs)
        with mock.patch.object(quantize_pt2e, "_disallow_eval_train", last_touch):
            quantize_pt2e.convert_pt2e(observed)

    assert faults(trace) == [("convert_pt2e", "hardtanh")]


@pytest.mark.slow
@pytest.mark.parametrize("evaluates_first", [False, True])
def test_quantization_aware_training_with_a_batch_norm_is_no_fault(evaluates_first):
    model, inputs = conv_and_norm()
    with gs.record(verify=True) as trace:
        quantizer = _xnnpack_quantizer(is_qat=True, is_per_channel=True)
        module = quantize_pt2e.prepare_qat_pt2e(export(model, inputs).module(), quantizer)
        module(*inputs)
        if evaluates_first:
            move_exported_model_to_eval(module)
        move_exported_model_to_eval(quantize_pt2e.convert_pt2e(module))

    assert faults(trace) == []


def test_only_torchaos_own_switch_to_evaluation_is_excused():
    def evaluate(module):
        calling(module, "aten.batch_norm").update_arg(5, False)

    assert faults(edited(evaluate, model=conv_and_norm)) == [("mine", "batch_norm")]
    trace = edited(move_exported_model_to_eval, model=conv_and_norm)
    assert faults(trace) == []
    assert "switched between training and evaluation" in notes(trace)[0]


@pytest.mark.slow
def test_a_zero_point_that_is_one_off_is_not_rounding():
    import executorch.backends.cortex_m.passes  # noqa: F401 - it registers the ops

    def there_and_back(x):
        grid = (0.1, 0, -128, 127, torch.int8)
        stored = torch.ops.cortex_m.quantize_per_tensor.default(x, *grid)
        return quantized.dequantize_per_tensor.default(stored, *grid)

    def shift(module):
        calling(module, "cortex_m.quantize_per_tensor").update_arg(2, 1)

    trace = edited(shift, model=lambda: (Apply(there_and_back), (torch.linspace(-5, 5, 64),)))

    assert faults(trace) == [("mine", "quantize_per_tensor")]


def with_dropout():
    return Apply(lambda x: nn.functional.dropout(x, 0.5).cos() - x.sin()), (torch.randn(64),)


def test_random_numbers_explain_only_their_own_op_and_only_if_they_are_drawn_anew():
    def draw_otherwise(module):
        dropout = calling(module, "aten.dropout")
        dropout.target, dropout.args = aten.rand_like.default, dropout.args[:1]

    def other_rate(module):
        calling(module, "aten.dropout").update_arg(1, 0.1)

    assert outcomes(edited(draw_otherwise, model=with_dropout))["mine"] == "not checked"
    assert faults(edited(draw_otherwise, swap_operands, model=with_dropout)) == [("mine", "sub")]
    assert faults(edited(other_rate, model=with_dropout)) == [("mine", "dropout")]
