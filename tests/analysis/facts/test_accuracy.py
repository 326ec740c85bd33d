"""Which layer does quantization ruin?"""

import copy

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn
from torchao.quantization import (
    Int8DynamicActivationIntxWeightConfig,
    Int8WeightOnlyConfig,
    IntxWeightOnlyConfig,
    quantize_,
)
from torchao.quantization.granularity import PerGroup
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from tests.cases import questions
from tests.cases.questions import LAYERS

pytestmark = pytest.mark.slow
EIGHT_FOUR = Int8DynamicActivationIntxWeightConfig(
    weight_dtype=torch.int4, weight_granularity=PerGroup(16)
)


def faults(trace):
    return [finding for finding in trace.findings if finding.severity != "note"]


def net():
    torch.manual_seed(0)
    return questions.SpareChannelNet().eval().requires_grad_(False), (torch.randn(64, 16),)


def prepared(program, **options):
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(**options))
    return prepare_pt2e(program.module(), quantizer)


@pytest.fixture
def quantized_only(monkeypatch):
    """The cases stop after convert_pt2e."""
    stopped = type("Stopped", (), {"buffer": None})
    monkeypatch.setattr(questions, "_to_executorch", lambda *_, **__: stopped)


@pytest.mark.parametrize(
    ("case", "layer"),
    [("outlier_layer", layer) for layer in LAYERS]
    + [("outlier_activation", layer) for layer in LAYERS[:-1]],
)
def test_the_layer_with_the_outlier_is_named_wherever_it_is(quantized_only, case, layer):
    with gs.record(verify=True) as trace:
        made = getattr(questions, case)(layer)
    (finding,) = faults(trace)
    assert (finding.rule, finding.step.name) == ("quant-loss", "convert_pt2e")
    assert finding.message.startswith(f"Quantizing {layer} costs")
    assert finding.step.after[finding.nodes[0]].module == layer
    assert "outlier" in trace.accuracy[LAYERS.index(layer)].cause
    measured = {row.module: row.sqnr for row in trace.accuracy}
    assert list(measured) == list(LAYERS)
    assert measured == pytest.approx(questions.measure_layers(made), abs=0.1)


def test_a_healthy_model_has_no_culprit_and_no_cause(quantized_only):
    with gs.record(verify=True) as trace:
        questions.outlier_layer_control()
    assert faults(trace) == []
    assert [row.cause for row in trace.accuracy] == [None] * 6
    assert all(row.own_sqnr >= row.sqnr - 0.01 > 30 for row in trace.accuracy)


def test_inputs_are_found_when_the_model_was_exported_before_the_block():
    model, inputs = net()
    program = torch.export.export(model, inputs)
    with gs.record(verify=True) as trace:
        observed = prepared(program)
        observed(*inputs)
        convert_pt2e(observed)
    assert [row.module for row in trace.accuracy] == list(LAYERS)


def test_calibration_on_smaller_values_than_the_inputs_shows_as_clipping():
    model, (x,) = net()
    with gs.record(data=[(x,)]) as trace:
        observed = prepared(torch.export.export(model, (x,)))
        observed(x / 20)
        convert_pt2e(observed)
    assert "clip" in trace.accuracy[0].cause


@pytest.mark.parametrize("config", [EIGHT_FOUR, Int8WeightOnlyConfig()], ids=["8da4w", "int8"])
def test_quantize_is_a_step_and_its_layers_are_measured(config):
    model, inputs = net()
    expected = model.stem(*inputs)
    with gs.record(verify=True) as trace:
        quantize_(model, config)
        torch.export.export(model, inputs).run_decompositions()
    assert [step.name for step in trace.steps][:2] == ["quantize_", "export"]
    assert len(trace.figures) == 1 and trace.figures[0].sqnr is not None
    assert [row.module for row in trace.accuracy] == list(LAYERS)
    first = questions.sqnr(expected, model.stem(*inputs))
    assert trace.accuracy[0].sqnr == pytest.approx(first, abs=0.1)
    assert faults(trace) == []


@pytest.mark.parametrize("options", [{}, {"is_per_channel": True}])
def test_converting_before_calibrating_is_an_error_even_without_verify(options):
    model, inputs = net()
    with gs.record() as trace, pytest.warns(UserWarning, match="run observer"):
        convert_pt2e(prepared(torch.export.export(model, inputs), **options))
    assert [(f.rule, f.severity, f.step.name) for f in faults(trace)] == [
        ("uncalibrated", "error", "convert_pt2e")
    ]


def test_without_verify_the_list_is_empty_and_says_what_to_do():
    x = torch.randn(2, 4)
    with gs.record() as trace:
        observed = prepared(torch.export.export(nn.Linear(4, 4), (x,)))
        observed(x)
        convert_pt2e(observed)
    assert trace.accuracy == [] and faults(trace) == []
    assert "verify=True" in trace.accuracy._repr_html_() and "verify=True" in str(trace.summary)


def static_int8(model, example, calibration):
    observed = prepared(torch.export.export(model, example))
    for batch in calibration:
        observed(*batch)
    return convert_pt2e(observed)


def pooled_sqnr(model, quantized, batches):
    exact = torch.cat([model(*batch) for batch in batches])
    return questions.sqnr(exact, torch.cat([quantized(*batch) for batch in batches]))


def small_net():
    torch.manual_seed(0)
    layers = (nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4))
    return nn.Sequential(*layers).eval().requires_grad_(False)


def accuracy_card(trace):
    return str(trace.summary).split("### Accuracy")[1].partition("###")[0]


def test_accuracy_is_measured_on_the_calibration_batches_and_not_on_an_example_of_noise():
    model = small_net()
    batches = [(torch.rand(8, 16) * scale,) for scale in (1, 2, 3)]
    with gs.record(verify=True) as trace:
        quantized = static_int8(model, (torch.randn(8, 16) * 50,), batches)
    assert faults(trace) == []
    assert trace.figures[0].sqnr == pytest.approx(pooled_sqnr(model, quantized, batches), abs=0.01)
    assert "of the quantized graph, on 3 calibration batches" in accuracy_card(trace)


def test_the_headline_is_that_of_the_finished_program_on_the_users_data():
    model = small_net()
    example, data = (torch.rand(8, 16),), [(torch.rand(8, 16) * 1.3,) for _ in range(2)]
    with gs.record(data=data) as trace:
        program = torch.export.export(static_int8(model, example, [example]), example)
        edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
        pte = edge.to_executorch().buffer
    loaded = Runtime.get().load_program(pte)
    method = loaded.load_method("forward")
    measured = pooled_sqnr(model, lambda x: method.execute([x])[0].clone(), data)
    assert trace.figures[0].sqnr == pytest.approx(measured, abs=0.01)
    assert "of the finished program, on 2 batches of data=" in accuracy_card(trace)


def test_a_model_that_all_its_layers_ruin_together_is_a_warning():
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(32, 32, bias=False) for _ in range(12)))
    model.eval().requires_grad_(False)
    x, exact = torch.randn(64, 32), copy.deepcopy(model)
    three_bits = IntxWeightOnlyConfig(weight_dtype=torch.int3)
    with gs.record(verify=True) as trace:
        quantize_(model, three_bits)
        torch.export.export(model, (x,))
    (finding,) = faults(trace)
    sqnr = questions.sqnr(exact(x), model(x))
    assert (finding.rule, finding.severity, sqnr < 10) == ("quant-loss", "warning", True)
    assert finding.message.startswith(
        f"Quantizing ruins the model: its output has an SQNR of {sqnr:.1f} dB"
    )
