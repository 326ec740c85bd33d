"""0 dB and less are measurements like any other, and the worst that there are."""

import pytest

import graphscope as gs
from graphscope.model import Accuracy, Layer, Recording, Step


def messages(*layers):
    accuracy = Accuracy(step=0, sqnr=0.0, layers=layers)
    recording = Recording((Step(0, "convert_pt2e", "stage"),), accuracies=(accuracy,))
    return [finding.message for finding in gs.Trace(lambda: recording).findings]


@pytest.mark.parametrize(("alone", "without", "cost"), [(0.0, 40.0, 40), (-15.0, 0.0, 15)])
def test_a_loss_is_reported_with_its_own_numbers(alone, without, cost):
    assert messages(Layer(("linear",), alone, alone, alone=alone, without=without)) == [
        f"Quantizing linear costs {cost} dB. "
        f"With it alone quantized, the model's output has an SQNR of {alone} dB. "
        f"With only the healthy layers quantized, it has {without} dB."
    ]


def test_a_figure_that_was_not_measured_is_not_taken_for_0_db():
    worst = Layer(("first",), -30.0, -30.0, alone=-30.0)
    next_worst = Layer(("second",), -20.0, -20.0, alone=-20.0, without=-5.0)
    for message in messages(worst, next_worst):
        assert message.endswith("it has -5.0 dB.")
    assert len(messages(worst, next_worst)) == 2


def test_a_layer_that_is_costly_on_the_worst_batch_alone_is_no_finding():
    layer = Layer(("linear",), 35.0, 35.0, alone=20.0, without=42.0)
    accuracy = Accuracy(step=0, sqnr=35.0, layers=(layer,), ranked_on=1)
    recording = Recording((Step(0, "convert_pt2e", "stage"),), accuracies=(accuracy,))
    assert list(gs.Trace(lambda: recording).findings) == []
