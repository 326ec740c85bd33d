"""The checks keep a model's example inputs only as long as they may be needed."""

import copy
import gc

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from tests.verify.stories import copy_last_input, outcomes

LARGE = 5_000_000
"""Elements: 20 MB."""


def large_inputs_held():
    gc.collect()
    held = (value for value in gc.get_objects() if type(value) is Inputs)
    return sum(inputs.bytes >= 4 * LARGE for inputs in held)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["verify", "profile"])
def test_the_large_inputs_of_dropped_exports_are_not_kept(option):
    with gs.record(**{option: True}):
        for _ in range(4):
            export(nn.ReLU(), (torch.ones(LARGE),))
            held = large_inputs_held()

    # torch 2.13 itself keeps the graph of an export until the next one has run.
    assert held == (2 if torch.__version__ < "2.14" else 1)


@pytest.mark.slow
def test_those_of_a_graph_that_the_user_has_are_kept():
    with gs.record(verify=True) as trace:
        module = export(nn.ReLU(), (torch.ones(LARGE),)).module()
        export(nn.Tanh(), (torch.ones(2),))
        gc.collect()
        with gs.step("right", module):
            copy_last_input(module)

    assert outcomes(trace)["right"] == "same"


def test_a_copy_of_a_dropped_graph_is_still_checked():
    with gs.record(verify=True) as trace:
        module = copy.deepcopy(export(nn.ReLU(), (torch.ones(2),)).module())
        gc.collect()
        export(nn.Tanh(), (torch.ones(3),))
        with gs.step("right", module):
            copy_last_input(module)

    assert outcomes(trace)["right"] == "same"


@pytest.mark.slow
def test_the_large_results_of_an_export_are_worked_out_again_and_not_kept():
    with gs.record(verify=True) as trace:
        program = export(nn.ReLU(), (torch.ones(LARGE),))
        gc.collect()
        results = [value for value in gc.get_objects() if type(value) is RunResult]
        held = sum(result.bytes >= 4 * LARGE for result in results)
        module = program.module()
        with gs.step("right", module):
            copy_last_input(module)

    assert (held, outcomes(trace)["right"]) == (0, "same")
