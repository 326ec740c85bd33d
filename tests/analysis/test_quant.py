import pytest
import torch
import torchao.quantization.quant_primitives  # noqa: F401 - registers the affine ops
from torch import fx
from torch.ao.quantization.fx import _decomposed  # noqa: F401 - registers the q/dq ops

import graphscope as gs
from graphscope.analysis.quant import QuantArgs

decomposed = torch.ops.quantized_decomposed


def of_call(target, arguments, shape=(4, 64)):
    graph = fx.Graph()
    inputs = [graph.placeholder(name) for name in ("x", "scale", "zero")]
    graph.call_function(target, arguments(*inputs)).meta["val"] = torch.empty(shape)
    (found,) = gs.snapshot(graph).nodes[-1].quant
    return found


def after(recorded, case, name):
    trace, _ = recorded(case)
    return next(step.after for step in trace.steps if step.name.rpartition(".")[2] == name)


def test_per_tensor():
    found = of_call(
        decomposed.quantize_per_tensor.default, lambda x, *_: (x, 0.5, 3, -128, 127, torch.int8)
    )
    assert found == QuantArgs("output", "quantize", "tensor", "i8", 0.5, 3, -128, 127)


def test_per_channel():
    found = of_call(
        decomposed.dequantize_per_channel.default, lambda *x: (*x, 1, -127, 127, torch.int8)
    )
    assert found == QuantArgs("input", "dequantize", "channel", "i8", "scale", "zero", -127, 127, 1)


def test_per_group():
    found = of_call(
        decomposed.quantize_per_channel_group.default, lambda *x: (*x, -8, 7, torch.int8, 32)
    )
    assert (found.granularity, found.group_size, found.quant_max) == ("group", 32, 7)


def test_dynamic():
    assert of_call(
        decomposed.quantize_per_tensor.tensor, lambda *x: (*x, 0, 255, torch.uint8)
    ).dynamic


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ([4, 64], ("tensor", None, None)),
        ([1, 64], ("channel", 0, None)),
        ([1, 16], ("group", None, 16)),
    ],
)
def test_an_affine_op_gives_its_granularity_as_a_block(block, expected):
    found = of_call(
        torch.ops.torchao.dequantize_affine.default, lambda x, *rest: (x, block, *rest, torch.int8)
    )
    assert (found.granularity, found.axis, found.group_size) == expected
    assert found.dtype == "i8"


def test_an_annotation_names_each_operand(recorded):
    found = after(recorded, "backend_xnnpack", "annotate")["conv2d"].quant
    assert [(args.role, args.granularity, args.dtype, args.axis) for args in found] == [
        ("input", "tensor", "i8", None),
        ("weight", "channel", "i8", 0),
    ]


def test_an_observer_shows_its_settings(recorded):
    graph = after(recorded, "backend_xnnpack", "prepare_pt2e")
    (reader,) = graph["input_1"].users
    assert reader.quant == (
        QuantArgs("output", "observer", "tensor", "i8", quant_min=-128, quant_max=127),
    )


@pytest.mark.slow
def test_arm_folds_the_operands_into_meta(recorded):
    graph = after(recorded, "arm_div_healthy", "FoldAndAnnotateQParamsPass")
    found = graph["aten_mul_tensor"].quant
    assert [(args.role, args.origin, args.dtype) for args in found] == [
        ("self", "folded", "i8"),
        ("other", "folded", "i8"),
        ("output", "folded", "i8"),
    ]
    assert found[0].scale == pytest.approx(0.01458, abs=1e-5)


@pytest.mark.parametrize("shape", [(3, 64), (1, 3, 64), (1, 1, 64), (2, 2, 3, 64)])
def test_8da4w_has_dynamic_activations_by_token_and_fixed_weights_by_group(shape):
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

    model = torch.nn.Sequential(torch.nn.Linear(64, 16)).eval()
    quantize_(model, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))
    graph = gs.snapshot(torch.export.export(model, (torch.randn(shape),)))
    names = ("quantize_affine", "dequantize_affine", "dequantize_affine_1")
    found = [graph[name].quant[0] for name in names]
    assert [(q.granularity, q.axis, q.group_size, q.dynamic) for q in found] == [
        ("token", None, None, True),
        ("token", None, None, True),
        ("group", None, 32, False),
    ]


@pytest.mark.parametrize(
    ("key", "fields", "expected"),
    [
        ("quant_attrs", {"scale": 0.25, "zero_point": 3, "dtype": torch.int8}, ("tensor", 0.25)),
        (
            "quant_attrs",
            {"scales": [0.5, 2.0], "zero_points": 3, "axis": 0, "dtype": torch.int8},
            ("channel", (0.5, 2.0)),
        ),
        (
            "quantize_attrs",
            {"scales": 0.25, "zero_points": 3, "quant_dtype": torch.int8},
            ("tensor", 0.25),
        ),
    ],
    ids=["Qualcomm", "Qualcomm per channel", "Samsung"],
)
def test_a_backends_meta_gives_the_quant_args_of_the_output(key, fields, expected):
    module = fx.symbolic_trace(lambda x: torch.relu(x))
    list(module.graph.nodes)[1].meta[key] = fields | {"quant_min": -128, "quant_max": 127}
    (q,) = gs.snapshot(module)["relu"].quant
    assert (q.role, q.dtype, q.zero_point, q.quant_min) == ("output", "i8", 3, -128)
    assert (q.granularity, q.scale) == expected
