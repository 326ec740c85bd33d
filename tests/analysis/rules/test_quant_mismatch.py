import copy

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers the quantize operators.

from tests.analysis.rules import pipelines as p
from tests.cases import MENDED, lowerings
from tests.cases import faults as cases

pytestmark = pytest.mark.slow

RULE = "quant-mismatch"
ops = torch.ops.quantized_decomposed


def rounded(x, scale=0.1):
    args = (scale, 0, -128, 127, torch.int8)
    return ops.dequantize_per_tensor.default(ops.quantize_per_tensor.default(x, *args), *args)


def quantized(between=lambda x: x.permute(1, 0), scale=0.1):
    return p.exported(lambda _, x: rounded(between(rounded(x)), scale))


def set_argument(name, position, value, *which):
    def edit(module):
        for index in which:
            p.calls(module, "quantize_per")[index].update_arg(position, value)

    edit.__name__ = name
    return edit


rescale_dequantize = set_argument("rescale_dequantize", 1, 0.2, 3)
rescale_output = set_argument("rescale_output", 1, 0.2, 2, 3)
restore_scales = set_argument("restore_scales", 1, 0.1, 2, 3)


@p.each_flow()
def test_the_rescaling_pass_is_found_in_any_pipeline(flow, seed):
    fault = rescale_output if seed % 2 else rescale_dequantize
    trace = p.record(flow, quantized(), p.edits_around(fault, seed=seed))
    assert p.blamed(trace) == [(RULE, fault.__name__)]


@p.each_flow([p.under_pass_manager, p.as_named_steps, p.in_a_backend])
def test_scales_that_are_restored_in_time_are_no_fault(flow, seed):
    edits = p.edits_around(rescale_dequantize, restore_scales, seed=seed)
    assert p.faults(p.record(flow, quantized(), edits)) == []


@pytest.mark.parametrize(
    ("position", "value", "severity", "words"),
    [
        (2, 3, "error", "with zero point 3, but"),
        (5, torch.int16, "error", "with dtype i16, but"),
        (3, -100, "warning", "with quant min -100, but"),
    ],
)
def test_each_arg_of_a_pair_is_compared(position, value, severity, words):
    edit = set_argument("edit", position, value, 0)
    (finding,) = p.faults(p.record(p.under_pass_manager, quantized(), [edit]), RULE)
    assert finding.severity == severity
    assert finding.nodes == ["quantize_per_tensor", "dequantize_per_tensor"]
    assert words in finding.message


def test_scales_per_channel_are_compared_by_their_contents():
    def model(m, x):
        rest = (m.zero_points, 0, -128, 127, torch.int8)
        packed = ops.quantize_per_channel.default(x, m.scales, *rest)
        return ops.dequantize_per_channel.default(packed, m.equal_scales, *rest) + m.other_scales[0]

    def read_other_scales(module):
        (dequantize,) = p.calls(module, "dequantize")
        dequantize.update_arg(1, *module.graph.find_nodes(op="get_attr", target="other_scales"))

    scales = torch.tensor([0.1, 0.2])
    buffers = {"scales": scales, "equal_scales": scales.clone(), "other_scales": scales * 2}
    program = p.exported(model, **buffers, zero_points=torch.zeros(2, dtype=torch.int64))
    trace = p.record(p.under_pass_manager, program, [p.remake_calls, read_other_scales])
    assert p.blamed(trace) == [(RULE, "read_other_scales")]


@pytest.mark.parametrize(
    ("between", "nodes"),
    [
        (lambda x: x[:, :2], ["slice_1"]),
        (lambda x: x.view(8).unsqueeze(0), ["view", "unsqueeze"]),
        (lambda x: x.split(2, 1)[0], ["split"]),
        (lambda x: torch.nn.functional.pad(x, (1, 1)), None),
        (lambda x: torch.nn.functional.dropout(x, training=False), None),
        (lambda x: x.relu(), None),
        (lambda x: x, None),
    ],
)
def test_only_ops_that_move_data_must_keep_their_scale(between, nodes):
    trace = p.record(p.under_pass_manager, quantized(between), [rescale_output])
    assert [finding.nodes for finding in p.faults(trace)] == ([nodes] if nodes else [])


def test_a_mismatch_from_before_the_recording_is_said_to_be_older():
    (finding,) = p.faults(p.record(p.in_a_backend, quantized(scale=0.2), [p.remake_calls]))
    assert finding.message == (
        "Quant args already disagreed in the graph given to to_edge. "
        "permute only moves data, but reads scale 0.1 and writes scale 0.2."
    )


def test_a_quantizers_fault_is_reported_once_for_a_whole_lowering():
    def lower():
        torch.manual_seed(0)
        model, inputs = cases.SliceBetweenConvs(lambda y: y[:, :2]), (torch.randn(1, 3, 12, 12),)
        program = lowerings._export_quantized(model.eval(), inputs, lowerings._xnnpack_quantizer())
        lowerings._lower_to_xnnpack(program).to_executorch()

    found = [(f.rule, f.step.name, f.nodes) for f in p.faults(p.record(lower))]
    culprit = (RULE, "XNNPACKQuantizer.annotate", ["slice_1"])
    assert found == ([] if "quant_mismatch" in MENDED else [culprit])


def test_a_pass_that_replaces_a_shared_observer_is_blamed_and_not_the_quantizer():
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    def observe_separately(module):
        (observer,) = p.calls(module, "slice")[0].users
        module.own_observer = copy.deepcopy(module.get_submodule(observer.target))
        observer.target = "own_observer"

    def lower():
        torch.manual_seed(0)
        model = cases.SliceBetweenConvs(lambda y: torch.slice_copy(y, 1, 0, 2)).eval()
        inputs = (torch.randn(1, 3, 12, 12),)
        module = torch.export.export(model, inputs).module()
        prepared = prepare_pt2e(module, lowerings._xnnpack_quantizer())
        p.PassManager([p.as_pass(observe_separately)])(prepared)
        prepared(*inputs)
        convert_pt2e(prepared)

    assert p.blamed(p.record(lower)) == [(RULE, "observe_separately")]


def test_a_lost_last_dequantize_is_not_taken_for_quantized_outputs():
    def drop_dequantize_output(module):
        last = p.calls(module, "dequantize")[-1]
        last.replace_all_uses_with(last.args[0])
        module.graph.erase_node(last)

    trace = p.record(p.under_pass_manager, quantized(), [drop_dequantize_output])
    assert p.blamed(trace) == [("io-changed", "drop_dequantize_output")]
