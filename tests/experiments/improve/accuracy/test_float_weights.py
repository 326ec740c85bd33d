"""Leaving layers in float under `quantize_`."""

import pytest
from torch import nn
from torch.export import export
from torchao.utils import unwrap_tensor_subclass

import graphscope as gs
from tests.cases.float_layers import DATA, Spiked, decibels, pasted, quantize_weights


def lower(model):
    quantize_weights(model, lambda layer, path: path in ("first", "second"))
    return export(model, DATA[0])


def float_layers(model):
    return [path for path, layer in model.named_children() if type(layer.weight) is nn.Parameter]


@pytest.fixture(scope="module")
def fix():
    (fix,) = gs.improve(Spiked(), lower, DATA, 30, topics="accuracy")
    return fix


def test_the_layer_that_reads_the_outlier_stays_in_float(fix):
    assert fix.message.startswith("Leaving the layer second in float takes the output from 1")
    assert fix.message.endswith("1 of 2 layers with weights stays quantized.")


def test_the_pasted_code_gives_the_figure_of_after(fix):
    code, model = pasted(fix), Spiked()
    with code["kept_in_float"](model, code["FLOAT_WEIGHTS"]):
        quantize_weights(model, lambda layer, path: path in ("first", "second"))
    assert decibels(model, Spiked()) == pytest.approx(fix.after.figures[0].sqnr, abs=0.01)


def test_the_code_raises_if_a_layer_is_gone(fix):
    code = pasted(fix)
    kept = code["kept_in_float"](nn.Linear(32, 32), code["FLOAT_WEIGHTS"])
    with pytest.raises(LookupError, match=r"second\.weight"), kept:
        pytest.fail("the block ran")


def test_applied_keeps_the_users_filter_and_leaves_another_model_alone(fix):
    own, other = Spiked(), Spiked(seed=1)
    with fix.applied():
        lower(own)
        with pytest.warns(RuntimeWarning, match="has other weights"):
            lower(other)
    assert float_layers(own) == ["second", "last"]
    assert float_layers(other) == ["last"]


def test_a_block_that_quantizes_only_another_model_is_warned_of(fix):
    told = pytest.warns(RuntimeWarning, match="gave quantize_ no model that it applies to")
    with told, fix.applied():
        quantize_weights(nn.Sequential(nn.Linear(32, 32)))


@pytest.mark.slow
def test_a_model_that_lower_closes_over_is_left_as_it_was():
    model = nn.ModuleDict({"body": nn.Sequential(Spiked(), nn.Sequential(nn.Linear(32, 32)))})

    def lower_own(program):
        for part in model.body:
            quantize_weights(part)
        return export(nn.Sequential(unwrap_tensor_subclass(model.body)), DATA[0])

    (fix,) = gs.improve(export(model.body, DATA[0]), lower_own, DATA, 30, topics="accuracy")
    assert pasted(fix)["FLOAT_WEIGHTS"] == ["0.second.weight"]
    assert "`model` is the submodule '0' of what you export" in fix.code
    assert float_layers(model.body[0]) == ["first", "second", "last"]
    assert type(model.body[0].first) is nn.Linear


@pytest.mark.slow
def test_a_filter_that_takes_nothing_is_named():
    def lower_nothing(model):
        quantize_weights(model, lambda layer, path: False)
        return export(model, DATA[0])

    fixes = gs.improve(Spiked(), lower_nothing, DATA, 30, topics="accuracy")
    assert "Check its filter_fn" in fixes.notes[0]
