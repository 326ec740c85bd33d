"""A lowering of several methods, or of another model beside the user's program."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.experiments.improve.accuracy import fixes as accuracy_fixes
from tests.cases.float_layers import DATA, Spiked, convert, decibels, int8_matrices, pasted, spiked

pytestmark = pytest.mark.slow


def improve(program, lower, data=DATA, target=25, metric=None):
    return gs.improve(program, lower, data, target, metric, topics="accuracy")


def test_only_the_method_that_int8_hurts_is_changed_and_it_is_named():
    healthy = export(nn.Linear(8, 8), (torch.randn(4, 8),))
    methods = {"healthy": healthy, "spiked": spiked()}

    def lower(programs):
        return [convert(one, data=[one.example_inputs[0]]) for one in programs.values()]

    (fix,) = improve(methods, lower, data=None)
    assert fix.message.startswith("Leaving the layers first and second of spiked in float takes ")
    assert "the worst method from" in fix.message
    assert "dB (spiked) to" in fix.message
    assert "accuracy of the worst method" in str(fix)
    assert "Spiked · accuracy" in str(fix)
    assert "The trials shown are of spiked, which began worst." in str(fix.summary)
    assert "only for 'spiked', which is in call 2 of convert_pt2e" in fix.code
    assert {module for module, *_ in pasted(fix)["FLOAT_OPS_2"]} == {"", "first", "second"}
    with fix.applied():
        assert list(map(int8_matrices, lower(methods))) == [1, 1]


def test_a_worse_model_that_was_not_passed_is_left_out_though_it_has_a_like_bias():
    own, other = Spiked(), Spiked(seed=1)
    own.last.bias.data.zero_()
    other.last.bias.data.zero_()
    other.first.bias.data[3] = 2000
    helper = export(other, DATA[0])

    def lower(program):
        return convert(helper), convert(program)

    program = export(own, DATA[0])
    fixes = improve(program, lower)
    (fix,) = fixes
    assert f"takes the output from {decibels(convert(program), own):.1f} dB to 3" in fix.message
    assert fix.message.endswith("1 of 3 layers with weights stays quantized.")
    assert fixes.notes[0].startswith("lower quantizes a model without your program's weights")
    assert "FLOAT_OPS" in pasted(fix)


def test_a_lowering_that_has_none_of_the_programs_weights_is_taken_whole():
    fixes = improve(spiked(), lambda _: convert(spiked(seed=1)), target=1)
    assert fixes.notes[0].startswith("Nothing needs to stay in float")


def test_a_metric_runs_the_users_own_program_in_the_runtime(monkeypatch):
    """An interrupt of the timing, which comes last, does not lose the Fix."""
    helper, model = export(nn.ReLU(), DATA[0]), Spiked()

    def lower(program):
        quantized = export(convert(program), DATA[0])
        to_edge_transform_and_lower(quantized, partitioner=[XnnpackPartitioner()]).to_executorch()
        to_edge(helper).to_executorch()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(accuracy_fixes, "times_in_turns", interrupt)
    fixes = improve(spiked(), lower, metric=lambda module: min(decibels(module, model), 99))
    assert "first and second in float takes the metric from" in fixes[0].message
    assert "measured in ExecuTorch's runtime. 1 of 3 layers" in fixes[0].message
    assert fixes.stopped == "interrupted"
    assert fixes.notes[0].startswith("The Fix for accuracy was not timed")
