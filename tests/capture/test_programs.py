"""Each step says which program it is on, and what it is for."""

import copy

import pytest
import torch
from torch import nn

import graphscope as gs
from graphscope.model import Parent
from tests.capture.small import ReluToTanh, record, traced


def programs(work):
    recording = record(work)
    return [step.program for step in recording.steps], [p.parents for p in recording.programs]


def test_two_models_are_two_programs_however_their_steps_alternate():
    one, other = traced(), traced()
    found = programs(lambda: [ReluToTanh()(each) for each in (one, other, one, other)])
    assert found == ([0, 1, 0, 1], [(), ()])


def test_a_step_on_an_earlier_graph_splits_a_program_off():
    def work():
        program = torch.export.export(nn.ReLU(), (torch.ones(2),))
        for _ in range(2):
            ReluToTanh()(program.module())

    assert programs(work) == ([0, 0, 0, 1, 1], [(), (Parent(0, 0),)])


def test_a_copy_goes_on_with_its_program():
    module = traced()
    found = programs(lambda: ReluToTanh()(copy.deepcopy(ReluToTanh()(module).graph_module)))
    assert found == ([0, 0], [()])


@pytest.mark.parametrize("name", ["export", "draft_export"])
def test_a_hook_gives_its_step_traits(name):
    recording = record(lambda: getattr(torch.export, name)(nn.ReLU(), (torch.ones(2),)))
    assert recording.steps[0].traits == ("exports", "traces")


def test_a_named_step_has_the_traits_that_it_is_given_and_none_from_its_name():
    def work():
        with gs.step("int64 to int32", traced()):
            pass
        with gs.step("edit", traced(), traits=["narrows_types"]):
            pass

    assert [step.traits for step in record(work).steps] == [(), ("narrows_types",)]
    with pytest.raises(gs.GraphscopeError, match="no trait named 'narrows'; use traces, "):
        gs.step("edit", traced(), traits=["narrows"]).__enter__()
