"""The way from a target to a confirmed fix, or to a note."""

import pytest
import torch
from torch import nn
from torch.export import export
from torchao.quantization.pt2e import quantize_pt2e

import graphscope as gs
from graphscope.experiments.improve.accuracy import graph_search
from graphscope.verify.accuracy.float_search import FloatSearch
from tests.cases.float_layers import (
    DATA,
    Spiked,
    calibrated,
    convert,
    int8_matrices,
    spiked,
)


def improve(program, lower, *arguments, **limits):
    return gs.improve(program, lower, *arguments, topics="accuracy", **limits)


def export_again(program):
    return export(program.module(), DATA[0])


@pytest.mark.slow
def test_a_target_out_of_reach_gives_the_best_and_says_so():
    (fix,) = improve(spiked(), convert, DATA, 90)
    assert "That is the best that was found, and misses the target of 90.0 dB." in fix.message
    assert fix.before.figures[0].sqnr < 15 < 30 < fix.after.figures[0].sqnr < 90


@pytest.mark.slow
def test_a_metric_gets_a_module_with_the_models_own_arguments_and_result():
    class Classifier(Spiked):
        def forward(self, *, features):
            return {"label": super().forward(features).argmax(-1)}

    batches = [{"features": x} for (x,) in DATA]
    labels = torch.cat([Classifier()(**batch)["label"] for batch in batches])

    def agreement(module):
        got = torch.cat([module(**batch)["label"] for batch in batches])
        return (got == labels).float().mean()

    def lower(program):
        prepared = calibrated(program, data=[])
        for batch in batches:
            prepared(**batch)
        return quantize_pt2e.convert_pt2e(prepared)

    program = export(Classifier(), (), batches[0])
    (fix,) = improve(program, lower, batches, 0.9, agreement)
    assert "first and second in float takes the metric from 0." in fix.message
    with fix.applied():
        assert agreement(lower(program)) >= 0.9


@pytest.mark.slow
def test_a_set_whose_lowering_raises_is_no_fix():
    def lower(program):
        converted = convert(program)
        if int8_matrices(converted) < 3:
            raise ValueError("my backend takes no float layer")

    fixes = improve(spiked(), lower, DATA, 25)
    assert list(fixes) == []
    assert fixes.notes[0] == (
        "Leaving the layers first and second in float was not kept, "
        "since the lowering then raised ValueError: my backend takes no float layer"
    )
    assert fixes.notes[-1].startswith("No set of layers in float was kept. The lowering gives")


@pytest.mark.slow
def test_a_set_that_falls_short_in_the_real_lowering_is_followed_by_a_larger_one(monkeypatch):
    class TwiceSpiked(Spiked):
        def __init__(self):
            super().__init__()
            self.stem, self.mixer = nn.Linear(32, 32), nn.Linear(32, 32)
            self.stem.bias.data[5] = 30
            self.mixer.weight.data[:, 5] = 0

        def forward(self, x):
            return super().forward(self.mixer(self.stem(x)))

    def hopeful(trials, *rest):
        sqnr = trials.sqnr
        trials.sqnr = lambda *given: sqnr(*given) + 10
        return FloatSearch(trials, *rest)

    monkeypatch.setattr(graph_search, "FloatSearch", hopeful)
    fixes = improve(export(TwiceSpiked(), DATA[0]), convert, DATA, 36)
    assert fixes.lowerings == 3
    assert fixes[0].after.figures[0].sqnr > 36


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "lower", "target", "said"),
    [
        (spiked, export_again, 25, "lower quantizes nothing"),
        (lambda: export(convert(spiked()), DATA[0]), export_again, 25, "is quantized already"),
        (spiked, convert, None, "Pass target="),
    ],
)
def test_a_note_says_why_nothing_was_searched(program, lower, target, said):
    fixes = improve(program(), lower, DATA, target)
    assert list(fixes) == []
    assert said in fixes.notes[0]
