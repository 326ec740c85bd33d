import itertools
import random

import pytest
import torch
from executorch.exir import to_edge
from torch import nn
from torch.export import export

import graphscope as gs
from tests.cases import fixes


@pytest.fixture(scope="module")
def program():
    return export(nn.Linear(4, 2).eval(), (torch.randn(3, 4),))


DATA = [(torch.ones(3, 4),)]


def never_lowered(program):
    pytest.fail("the search began")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"data": [*DATA, (torch.ones(5, 4),)]},
            "batch 2 of data= does not fit the program: it is (float32[5, 4]), "
            "and the program takes (input=float32[3, 4])",
        ),
        (
            {"data": [*DATA, (torch.eye(3, 4) * torch.inf,)]},
            "batch 2 of data= does not fit the model: on (float32[3, 4]) it gave NaN, "
            "since the batch holds a NaN",
        ),
        ({"data": torch.ones(3, 4)}, "data takes batches, each a tuple"),
        ({"data": []}, "got no batch at all"),
        ({"data": itertools.repeat(DATA[0])}, "data has more than 1024 batches"),
        ({"target": "20 dB"}, "target must be a finite number, such as 20 for dB, not '20 dB'"),
        ({"target": float("nan")}, "target must be a finite number"),
        ({"metric": 0.9, "target": 1}, "metric must be a function of a module, not a float"),
        ({"metric": lambda module: None, "target": 1}, "must return one number"),
        ({"metric": lambda module: float("nan"), "target": 1}, "is better, not NaN"),
        ({"metric": lambda module: module(*DATA[0]), "target": 1}, "a tensor of size [3, 2]"),
        ({"metric": lambda module: 1 / 0, "target": 1}, "metric(module) raised ZeroDivisionError"),
        ({"metric": lambda module: 0.75}, "It gives 0.75 for the model in float"),
        ({"metric": lambda module: module.eval()(*DATA[0]).numel()}, "It gives 6"),
        ({"metric": lambda module: module.weight.sum()}, "metric(module) raised AttributeError"),
        ({"topics": ["speed"]}, "topics takes some of accuracy"),
        ({"max_lowerings": 1}, "max_lowerings must be a whole number, 2 or more, not 1"),
        ({"max_seconds": 0}, "max_seconds must be a number above 0, not 0"),
    ],
)
def test_bad_input_is_refused_before_any_lowering(program, arguments, message):
    with pytest.raises(gs.GraphscopeError) as raised:
        gs.improve(program, never_lowered, **arguments)

    assert message in str(raised.value)


def test_a_batch_on_which_the_model_raises_is_named():
    embedding = export(nn.Embedding(10, 4), (torch.tensor([1, 2]),))
    data = [(torch.tensor([3, 4]),), (torch.tensor([3, 40]),)]

    with pytest.raises(gs.GraphscopeError, match=r"batch 2 of data= .* raised IndexError"):
        gs.improve(embedding, never_lowered, data)


def test_a_nan_that_the_model_takes_for_a_missing_value_is_good_data():
    class Filling(nn.Module):
        def forward(self, x):
            return x.nan_to_num()

    data = [(torch.tensor([1, torch.nan]),)]
    assert gs.improve(export(Filling(), data[0]), to_edge, data, topics="accuracy").lowerings == 1


def test_a_target_without_its_topic_gets_a_note(program):
    fixes = gs.improve(program, to_edge, target=20, topics="size")
    assert "The target was not used, since topics= leaves out accuracy." in fixes.notes


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("model.pt2", ", not a str"),
        ({}, "; this dict is empty"),
        ({"encode": nn.ReLU()}, "; the method 'encode' is a ReLU"),
    ],
)
def test_what_is_no_program_is_refused(given, message):
    with pytest.raises(gs.GraphscopeError, match=rf"or an nn\.Module{message}"):
        gs.improve(given, never_lowered)


def test_a_lowering_that_raises_gives_its_exception_as_the_cause(program):
    def lower(program):
        raise KeyError("backend")

    with pytest.raises(gs.GraphscopeError, match=r"lower\(program\) raised KeyError") as raised:
        gs.improve(program, lower, DATA)

    assert raised.value.__cause__.args == ("backend",)


def test_a_lowering_that_lowers_nothing_is_refused(program):
    with pytest.raises(gs.GraphscopeError, match="lowers nothing"):
        gs.improve(program, lambda program: program, DATA)


@pytest.mark.gaps
def test_the_program_and_the_generators_are_left_as_they_were(program):
    weight = program.state_dict["weight"].detach().clone()
    states = torch.get_rng_state(), random.getstate()

    def lower(program):
        program.state_dict["weight"].data.normal_(random.random())
        program.graph.erase_node(program.graph.output_node())
        raise KeyboardInterrupt

    found = gs.improve(program, lower, DATA)

    assert (found, found.stopped, found.lowerings) == ([], "interrupted", 1)
    assert torch.equal(program.state_dict["weight"], weight)
    assert program.module()(*DATA[0]).shape == (3, 2)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]


@pytest.mark.slow
def test_a_search_that_runs_out_of_time_says_so():
    program, lower, data = fixes.idle_copies()

    found = gs.improve(program, lower, data, max_seconds=0.001)

    assert (found, found.stopped, found.lowerings) == ([], "time limit", 1)


@pytest.mark.slow
def test_data_that_an_eager_model_takes_but_its_export_does_not_is_refused():
    def lower(model):
        return to_edge(export(model, DATA[0])).to_executorch()

    with pytest.raises(gs.GraphscopeError, match=r"no exported method takes \(float32\[5, 4\]\)"):
        gs.improve(nn.Linear(4, 2), lower, [(torch.ones(5, 4),)])
