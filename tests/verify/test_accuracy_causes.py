"""The cause that a layer's row gives for its loss."""

import pytest
import torch
from torch import nn
from torch.export import export
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from graphscope.verify.accuracy.causes import Channels, Grid, cause
from tests.cases.lowerings import _xnnpack_quantizer

pytestmark = pytest.mark.slow


def static_causes(model, calibration, x):
    with gs.record(verify=(x,)) as trace:
        module = export(model.eval(), (calibration,)).module()
        prepared = prepare_pt2e(module, _xnnpack_quantizer())
        prepared(calibration)
        convert_pt2e(prepared)
    return [row.cause for row in trace.accuracy]


def dynamic_cause(x):
    model = nn.Sequential(nn.Linear(512, 16)).eval()
    with gs.record(verify=True) as trace:
        quantize_(model, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))
        export(model, (x,))
    (row,) = trace.accuracy
    return row.cause


class Dense(nn.Module):
    def __init__(self, then):
        super().__init__()
        self.dense, self.then = nn.Linear(8, 64), then
        self.dense.bias.data[40] = 200

    def forward(self, x):
        y = self.then(self.dense(x))
        return y + y.tanh()


@pytest.mark.parametrize("then", [nn.Dropout(0.1), nn.Flatten(0)], ids=["dropout", "flatten"])
def test_an_outlier_stays_in_the_output_whatever_moves_it_next(then):
    torch.manual_seed(0)
    x = torch.randn(32, 8)
    assert static_causes(Dense(then), x, x)[0].startswith("Channel 40 of its output is an outlier")


@pytest.mark.parametrize(
    ("count", "share"),
    [(1, "1 of 16,384 values lies"), (3, "3 of 16,384 values lie"), (64, "0.4% of the values lie")],
)
def test_a_few_clipped_values_are_counted(count, share):
    torch.manual_seed(0)
    calibration = torch.randn(256, 64).clamp(-2, 2)
    x = calibration.clone()
    x[:count, 0] = 60
    (cause,) = static_causes(nn.Sequential(nn.Linear(64, 8)), calibration, x)
    assert cause.startswith(f"Its input is clipped: {share} outside")


@pytest.mark.parametrize("tokens", [4, 64])
def test_an_outlier_is_the_cause_only_if_it_takes_the_levels_from_the_rest(tokens):
    torch.manual_seed(0)
    heavy_tailed = torch.randn(1, tokens, 512) ** 3
    heavy_tailed[0, :, 5] = 30
    heavy_tailed[0, 0, 5] = 150 if tokens == 4 else 400
    assert dynamic_cause(heavy_tailed) is None
    crushed = torch.randn(1, tokens, 512)
    crushed[0, :, 5] = torch.linspace(150, 250, tokens)
    cause = dynamic_cause(crushed)
    assert cause.startswith("Channel 5 of its input is an outlier")
    assert 6 <= int(cause.partition("use about ")[2].split()[0]) <= 14


def test_a_bias_in_int32_is_not_said_to_waste_its_range():
    bias = torch.linspace(-1, 1, 1000)
    rounded = (bias * 10).round() / 10
    assert (
        cause(
            "weight",
            Channels(bias[:, None], rounded[:, None]),
            Grid(levels=2**32 - 1, has_one_scale=True),
        )
        is None
    )


def test_a_cause_is_of_all_batches_together_and_not_of_the_worst():
    torch.manual_seed(0)
    calibration = torch.linspace(-1, 1, 64).view(4, 16)
    data = [(calibration * 0.9,)] * 3 + [(torch.full((4, 16), 20.0),)]
    with gs.record(data=data) as trace:
        module = export(nn.Linear(16, 4).eval(), (calibration,)).module()
        prepared = prepare_pt2e(module, _xnnpack_quantizer())
        prepared(calibration)
        convert_pt2e(prepared)
    (row,) = trace.accuracy
    assert row.cause.startswith("Its input is clipped: 25.0% of the values lie outside the range")
    (finding,) = [finding for finding in trace.findings if finding.rule == "quant-loss"]
    assert f"In linear, its {row.cause.removeprefix('Its ')}" in finding.message
