"""The accuracy card ranks layers by what they cost the output, so its first rows are the fix."""

import re

import pytest
import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import nn
from torch.export import export
from torchao.quantization import IntxWeightOnlyConfig, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from tests.cases.fixes import Encoder

pytestmark = pytest.mark.slow


def recorded(model, data):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    module = export(model.eval(), data[0]).module()
    with gs.record(data=data) as trace:
        prepared = prepare_pt2e(module, xnnpack.XNNPACKQuantizer().set_global(config))
        for batch in data:
            prepared(*batch)
        convert_pt2e(prepared)
    return trace


def card(trace):
    return str(trace.summary).split("### Accuracy")[1].partition("###")[0]


def warnings(trace):
    return [finding.message for finding in trace.findings if finding.rule == "quant-loss"]


@pytest.fixture(scope="module")
def stream():
    torch.manual_seed(0)
    return recorded(Encoder(4, {1: 7, 3: 19}), [(torch.randn(16, 32),) for _ in range(2)])


def test_the_layers_that_carry_an_outlier_rank_first_although_their_own_sqnr_is_good(stream):
    first = [row for row in stream.accuracy if row.rank <= 4]
    assert [row.module for row in first] == [
        "blocks.1.down",
        "blocks.1",
        "blocks.3.down",
        "blocks.3",
    ]
    assert all(row.output_sqnr < 15 and row.own_sqnr > 40 for row in first)


def test_the_card_shows_them_and_says_what_was_tried(stream):
    text = card(stream)
    shown = {line[2:].partition(":")[0] for line in text.splitlines() if line.startswith("- ")}
    assert shown == {"blocks.1.down", "blocks.1 (add)", "blocks.3.down", "blocks.3 (add)"}
    (without,) = re.findall(r"worst batch. With the first 4 in float, the graph has (\S+) dB", text)
    assert float(without) == pytest.approx(35, abs=2)
    assert "gs.improve(program, lower, data, target=...)" in text


def test_layers_that_round_one_outlier_make_one_finding(stream):
    first, second = warnings(stream)
    assert first.startswith("Quantizing blocks.1.down costs")
    assert second.endswith("The same values are rounded for blocks.3 (add), at a like cost.")


def test_a_healthy_model_is_ranked_too_but_needs_no_search():
    torch.manual_seed(0)
    trace = recorded(Encoder(1, {}), [(torch.randn(16, 32),)])
    assert min(trace.accuracy, key=lambda row: row.rank).module == "blocks.0"
    assert warnings(trace) == [] and "gs.improve" not in card(trace)


def test_a_module_whose_float_weight_was_put_back_is_no_quantized_layer():
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32)).eval()
    weight = model[0].weight
    with gs.record(verify=True) as trace:
        quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int8))
        model[0].weight = weight
        export(model, (torch.randn(4, 32),))
    assert [row.module for row in trace.accuracy] == ["1"]


def test_a_module_that_is_held_in_two_places_has_one_cost():
    torch.manual_seed(0)
    shared = nn.Linear(32, 32)
    model = nn.Sequential(shared, nn.Linear(32, 32), shared).eval()
    with gs.record(verify=True) as trace:
        quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int8))
        export(model, (torch.randn(4, 32),))
    first, middle, last = (row.output_sqnr for row in trace.accuracy)
    assert first == last != middle


def with_outliers(depth, places, size=300):
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(32, 32) for _ in range(depth))).requires_grad_(False)
    for place in places:
        model[place].weight[3] *= size
        model[place + 1].weight[:, 3] /= size
    return recorded(model, [(torch.randn(8, 32),) for _ in range(2)])


def test_two_outliers_that_leave_no_layer_healthy_are_both_named():
    trace = with_outliers(4, (0, 2))
    (warning,) = (line for line in str(trace.summary).splitlines() if "**warning**" in line)
    outlier = r"n (\d), channel 3 of its output is an outlier"
    assert sorted(re.findall(outlier, warning)) == ["0", "2"]
    assert "Against an outlier, let gs.improve search" in warning
    assert card(trace).count("Channel 3 of its output is an outlier") == 2


def test_two_outliers_in_a_small_model_stand_out_from_its_one_healthy_layer():
    (message,) = warnings(with_outliers(5, (0, 2)))
    assert message.startswith("Quantizing 0 costs")
    assert re.findall(r"n (\d), channel 3 of its output is an outlier", message) == ["0", "2"]


@pytest.mark.parametrize(("size", "is_hurt", "rows"), [(40, False, 3), (64, True, 5)])
def test_only_the_card_of_a_hurt_model_unfolds_more_than_three_rows(size, is_hurt, rows):
    text = card(with_outliers(6, (0, 2, 4), size))
    assert ("gs.improve" in text, text.count("\n- ")) == (is_hurt, rows)
