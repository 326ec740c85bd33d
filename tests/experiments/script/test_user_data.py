"""A script holds the user's data only if the fault needs it. Then it says so, and `save` warns."""

import array
import base64
import functools
import json
import re
import types
import warnings

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.execute.jobs import launch
from tests.experiments.programs import Calls, ending_of, refuse, relu_program

RANDOM = "# Its weights and inputs are random."
SECRET = torch.tensor([[1234.5677, 2345.6790, 3456.7891], [4567.8911, 5678.9121, 6789.1235]])


def saved(repro, tmp_path):
    """The script's second line, the warnings of `save`, and whether a secret number is in it."""
    path = tmp_path / "repro.py"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        repro.save(path)
    assert ending_of(path) == "ValueError: no relu, please"
    text = path.read_text()
    encoded = re.findall(r"b64decode\('([^']+)'", text)
    content = text.encode() + b"".join(base64.b64decode(part) for part in encoded)
    number = SECRET[0, 0]
    spellings = [
        b"1234.567",
        number.numpy().tobytes(),
        number.double().numpy().tobytes(),
        number.double().numpy().tobytes()[::-1],
    ]
    warned = [str(warning.message) for warning in caught if warning.filename == __file__]
    return text.splitlines()[1], warned, any(spelling in content for spelling in spellings)


def refuse_relu_of_large_values(program):
    tensors = (*program.example_inputs[0], *program.state_dict.values())
    if any(tensor.max() > 1000 for tensor in (*tensors, *program.constants.values())):
        refuse(program, "relu")


def writes_through_a_view(self, x):
    result = x.clone()
    result[0] = self.weight[0]
    return result.sin().add(result).relu()


@pytest.mark.slow
@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: x + self.weight.t().relu().t(),
        lambda self, x: x + self.buffer.clone().relu(),
        lambda self, x: x + self.constant.clone().relu(),
        lambda self, x: self.weight[x[0].long()].relu(),
        lambda self, x: (x + self.weight).relu(),
        writes_through_a_view,
    ],
    ids=["transposed", "buffer", "constant", "looked up", "added to", "written"],
)
def test_a_value_that_a_weight_went_into_counts_as_weights(forward, tmp_path):
    def lower(program):
        # Only the cut down to the ReLU has the large values as inputs.
        if len(program.graph.nodes) > 3 or program.example_inputs[0][0].max() > 1000:
            refuse(program, "relu")

    model = Calls(
        forward,
        weight=nn.Parameter(SECRET.clone()),
        buffer=nn.Buffer(SECRET.clone()),
        constant=SECRET.clone(),
    )
    repro = gs.shrink(export(model, (torch.zeros(2, 3),)), lower)
    line, warned, _ = saved(repro, tmp_path)
    assert line.startswith("# It holds weights of the model") and "random" not in line
    assert len(warned) == 1 and "holds weights" in warned[0]


@pytest.mark.slow
def test_a_fault_that_needs_only_the_inputs_gets_random_weights(tmp_path):
    model = Calls(lambda self, x: x.relu() + self.weight, weight=nn.Parameter(SECRET.clone()))
    repro = gs.shrink(export(model, (torch.full((2, 3), 5000.0),)), refuse_relu_of_large_values)
    assert saved(repro, tmp_path) == (
        "# Its weights are random. It holds values from the example inputs. The fault needs them.",
        [],
        False,
    )


def test_a_parameter_that_is_passed_as_an_input_is_a_weight(tmp_path):
    repro = gs.shrink(export(nn.ReLU(), (nn.Parameter(SECRET),)), refuse_relu_of_large_values)
    line, warned, has_secret = saved(repro, tmp_path)
    assert has_secret and line.startswith("# It holds weights") and warned


@pytest.mark.slow
def test_an_input_that_shares_memory_with_a_weight_is_a_weight(tmp_path):
    model = Calls(lambda self, x: x.relu() + self.weight, weight=nn.Parameter(SECRET.clone()))
    repro = gs.shrink(export(model, (model.weight.detach(),)), refuse_relu_of_large_values)
    line, warned, has_secret = saved(repro, tmp_path)
    assert has_secret and line.startswith("# It holds weights") and warned


def test_a_fault_that_needs_no_values_gets_none(tmp_path):
    model = Calls(lambda self, x: (x + self.weight).relu(), weight=nn.Parameter(SECRET.clone()))
    repro = gs.shrink(export(model, (SECRET,)), lambda program: refuse(program, "relu"))
    assert saved(repro, tmp_path) == (RANDOM, [], False)


def test_where_warnings_are_errors_no_weights_are_written(tmp_path):
    repro = gs.shrink(export(nn.ReLU(), (nn.Parameter(SECRET),)), refuse_relu_of_large_values)
    with warnings.catch_warnings(), pytest.raises(UserWarning, match="holds weights"):
        warnings.simplefilter("error")
        repro.save(tmp_path / "repro.py")
    assert list(tmp_path.iterdir()) == []


def secret_layer():
    layer = nn.Linear(3, 2, bias=False)
    layer.weight = nn.Parameter(SECRET.clone())
    return layer


# Each form of the secret, and how to read its first number.
FORMS = {
    "tensor": (SECRET.clone, lambda data: data[0, 0]),
    "module": (secret_layer, lambda data: data.weight[0, 0]),
    "state dict": (lambda: secret_layer().state_dict(), lambda data: data["weight"][0, 0]),
    "numpy": (lambda: SECRET.numpy().copy(), lambda data: data[0, 0]),
    "nested list": (SECRET.tolist, lambda data: data[0][0]),
    "tuple": (lambda: tuple(SECRET[0].tolist()), lambda data: data[0]),
    "bytes": (SECRET.numpy().tobytes, lambda data: array.array("f", data)[0]),
    "text": (lambda: json.dumps(SECRET.tolist() * 2), lambda data: float(data[2:9])),
    "attribute": (
        lambda: types.SimpleNamespace(rows=[SECRET.tolist(), "name"]),
        lambda data: data.rows[0][0][0],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_data_that_the_lowering_only_mentions_is_made_up(form, tmp_path):
    data = FORMS[form][0]()

    def lower(program):
        if data is not None:
            refuse(program, "relu")

    assert saved(gs.shrink(relu_program(), lower), tmp_path) == (RANDOM, [], False)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_data_that_the_fault_needs_is_named_and_warned_of(form, tmp_path):
    make, first_number = FORMS[form]
    data = make()

    def lower(program):
        if first_number(data) > 1000:
            refuse(program, "relu")

    line, warned, has_secret = saved(gs.shrink(relu_program(), lower), tmp_path)
    assert line == "# It holds data that the lowering refers to, maybe weights: data."
    assert has_secret and len(warned) == 1 and "weights" in warned[0]


def by_default(data):
    return lambda program, held=data: refuse(program, "relu")


def by_partial(data):
    return functools.partial(lambda program, held: refuse(program, "relu"), held=data)


def by_method(data):
    class Lowering:
        def lower(self, program):
            refuse(program, "relu")

    lowering = Lowering()
    lowering.held = data
    return lowering.lower


def by_class_attribute(data):
    class Lowering:
        held = data

        def __call__(self, program):
            refuse(program, "relu")

    return Lowering()


@pytest.mark.slow
@pytest.mark.parametrize("way", [by_default, by_partial, by_method, by_class_attribute])
def test_data_is_found_however_the_lowering_reaches_it(way, tmp_path):
    repro = gs.shrink(relu_program(), way(secret_layer()))
    assert saved(repro, tmp_path) == (RANDOM, [], False)


@pytest.mark.slow
@pytest.mark.parametrize("can_fork", [True, False])
def test_only_the_variable_that_the_fault_needs_keeps_its_data(can_fork, tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", can_fork)
    model = secret_layer()
    limits = torch.tensor([77.0])

    def lower(program):
        if model.training and limits[0] == 77:
            refuse(program, "relu")

    line, _, has_secret = saved(gs.shrink(relu_program(), lower), tmp_path)
    assert line.endswith("maybe weights: limits.") and not has_secret


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: dict(enumerate(SECRET[0].tolist())),
        lambda: [SECRET[0].tolist(), SECRET[1, :2].tolist()],
        lambda: array.array("f", SECRET[0].tolist()),
    ],
    ids=["scattered", "ragged", "array"],
)
def test_data_that_cannot_be_made_up_is_named_and_warned_of(make, tmp_path):
    numbers = make()
    repro = gs.shrink(relu_program(), lambda program: numbers and refuse(program, "relu"))
    line, warned, has_secret = saved(repro, tmp_path)
    assert has_secret and line.endswith("maybe weights: numbers.") and warned


def test_settings_are_no_data(tmp_path):
    settings = {"shape": (1, 3, 224, 224), "range": [0.5, 6.0], "eps": 2**-12, "spec": b"TOSA-1.0"}
    repro = gs.shrink(relu_program(), lambda program: settings and refuse(program, "relu"))
    assert saved(repro, tmp_path) == (RANDOM, [], False)
    assert f"settings = {settings}" in (tmp_path / "repro.py").read_text()
