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
    found = programs(lambda: [ReluToTanh()(module) for module in (one, other, one, other)])
    assert found == ([0, 1, 0, 1], [(), ()])


def test_a_step_on_an_earlier_graph_splits_a_program_off():
    def work():
        program = torch.export.export(nn.ReLU(), (torch.ones(2),))
        for _ in range(2):
            ReluToTanh()(program.module())

    assert programs(work) == ([0, 0, 0, 1, 1], [(), (Parent(0, 0),)])


def test_two_versions_of_a_model_that_become_methods_keep_their_own_pasts():
    def work():
        first = torch.export.export(nn.ReLU(), (torch.ones(2),))
        methods = {"first": first, "decomposed": first.run_decompositions()}
        with gs.step("join", methods):
            pass
        ReluToTanh()(methods["first"].graph_module)
        with gs.step("both again", methods):
            pass

    joined = (Parent(0, 0, "first"), Parent(0, 1, "decomposed"))
    assert programs(work) == ([0, 0, 1, 1, 1], [(), joined])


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


def test_each_program_is_named_after_the_module_or_function_that_it_begins_with():
    inputs = (torch.ones(2),)
    exported_earlier = torch.export.export(nn.Sigmoid(), inputs)

    def double(x):
        return x * 2

    def work():
        first = torch.export.export(nn.ReLU(), inputs)
        torch.export.export(nn.Tanh(), inputs)
        for _ in range(2):
            torch.export.export(copy.deepcopy(first.module()), inputs)
        ReluToTanh()(torch.fx.symbolic_trace(nn.GELU()))
        ReluToTanh()(exported_earlier.graph_module)
        torch.compile(double, backend="eager")(*inputs)

    recording = record(work)
    models = [program.model for program in recording.programs]
    assert models == ["ReLU", "Tanh", None, "GELU", "Sigmoid", "double"]
    assert recording.programs[2].parents == (Parent(0, 0),)
    (frame,) = [step for step in recording.steps if step.source]
    assert (frame.source.file, frame.source.line) == (__file__, double.__code__.co_firstlineno)


def test_a_step_has_the_import_path_of_its_class_or_function():
    def work():
        ReluToTanh()(torch.export.export(nn.ReLU(), (torch.ones(2),)).module())

    assert [step.callee for step in record(work).steps] == [
        "torch.export.export",
        "torch.export.exported_program.ExportedProgram.module",
        "tests.capture.small.ReluToTanh",
    ]
