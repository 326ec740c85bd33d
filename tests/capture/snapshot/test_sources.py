"""A source line is the model's own, wherever the model lives and whatever wraps its layers."""

import importlib
import sys

import nbformat
import pytest
import torch
from nbclient import NotebookClient
from torch import nn

import graphscope as gs
from tests.cases.compiles import compiling_afresh

pytestmark = pytest.mark.slow
X = torch.ones(2, 4)

LIBRARY = """import functools, torch
class Adapter(torch.nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
    def forward(self, x, *args, **kwargs):
        result = self.base(x, *args, **kwargs)
        return result + 1
class Activation(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x)
def checked(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        if "old" in kwargs:
            torch._dynamo.graph_break()
        return function(*args, **kwargs)
    return wrapper
"""
FUNCTIONS = """import torch
def masked(x, noisy):
    if noisy:
        print(end="")
    return x.tril()
"""
MODEL = """import torch, library, functions
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.act = library.Adapter(torch.nn.Linear(4, 4)), library.Activation()
    @library.checked
    def forward(self, x, noisy=False, **options):
        x = self.linear(x)
        x = self.act(x)
        x = functions.masked(x, noisy)
        return x * 2
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A model that is installed, as are the wrappers and the function that it uses."""
    folder = tmp_path_factory.mktemp("installed") / "site-packages"
    folder.mkdir()
    files = {"library": LIBRARY, "functions": FUNCTIONS, "modeling": MODEL}
    for name, code in files.items():
        (folder / f"{name}.py").write_text(code)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("modeling")
    for name in files:
        del sys.modules[name]


@pytest.fixture
def model(installed):
    with compiling_afresh():
        yield installed.Model()


class Mine(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)


def lines(graph):
    return [node.source for node in graph.nodes if node.op.startswith("call")]


@pytest.mark.parametrize("strict", [False, True])
def test_an_installed_model_keeps_its_lines_and_a_library_has_none(model, strict):
    with gs.record() as trace:
        torch.export.export(Mine(model), (X,), strict=strict)
    assert lines(trace.steps[0].after) == [f"modeling.py:{line}" for line in (8, 8, 9, 10, 11)]


def test_a_users_model_keeps_its_line_around_a_librarys_wrapper(model):
    with gs.record() as trace:
        torch.export.export(Mine(model.linear), (X,))
    line = Mine.forward.__code__.co_firstlineno + 1
    assert lines(trace.steps[0].after) == [f"test_sources.py:{line}"] * 2


def test_a_saved_export_passes_over_a_wrapper_too(model, tmp_path):
    torch.export.save(torch.export.export(model, (X,)), tmp_path / "model.pt2")
    assert gs.load(tmp_path / "model.pt2").steps[0].after["linear"].source == "modeling.py:8"


def test_a_break_in_a_library_has_the_line_that_led_there(model):
    with gs.record() as trace:
        torch.compile(model, backend="eager")(X, noisy=True)
    assert {row.source for row in trace.graph_breaks} == {"modeling.py:10"}


def test_a_break_in_a_decorator_has_the_function_that_it_decorates(model):
    with gs.record() as trace:
        torch.compile(model, backend="eager")(X, old=True)
    assert {row.source for row in trace.graph_breaks} == {"modeling.py:6"}


CELLS = [
    "import torch, graphscope as gs",
    """class Net(torch.nn.Module):
    def forward(self, x):
        if x.shape[0] > 4:
            x = x.cos()
        print(end="")
        return x.sin()""",
    """def fussy(module, inputs):
    raise ValueError("no")""",
    """with gs.record() as trace:
    compiled = torch.compile(Net(), backend="eager", dynamic=True)
    compiled(torch.ones(3)), compiled(torch.ones(8))
    try:
        torch.compile(lambda x: -x, backend=fussy)(torch.ones(2))
    except Exception:
        pass
trace.save("run.gscope"), trace.save("bare.gscope", source=False)""",
    "%load_ext graphscope",
    """%%graphscope magic
class Small(torch.nn.Module):
    def forward(self, x):
        return x.relu()
torch.export.export(Small(), (torch.ones(2),));""",
    "magic.save('magic.gscope')",
]


def test_a_line_of_a_notebook_names_its_cell_in_a_saved_trace(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    trace = gs.load(tmp_path / "run.gscope")
    assert trace.steps[0].name == "forward (Cell [2]:2)"
    assert trace.graph_breaks[0].source == "Cell [2]:5"
    assert trace.recompiles[0].source == "Cell [2]:3"
    graphs = [step.after for step in trace.steps if step.name == "Dynamo"]
    assert "Cell [2]:6" in [line for graph in graphs for line in lines(graph)]
    assert 'File "Cell [3]", line 2, in fussy' in trace.find("fussy").error.root.traceback
    assert gs.load(tmp_path / "magic.gscope").steps[0].after["relu"].source == "Cell [6]:3"
    bare = gs.load(tmp_path / "bare.gscope")
    assert "Cell" not in f"{bare.summary} {bare.steps} {bare.graph_breaks} {bare.recompiles}"
