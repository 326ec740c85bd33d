"""A hook that has moved, or whose parameter or module has, is always a gap."""

import importlib
import sys
import types

import pytest
import torch

from graphscope.capture.frontends.passes import begin_function
from graphscope.capture.hooks.hook import Hook
from graphscope.capture.recorder import Recorder, all_hooks
from graphscope.plugins import registry
from graphscope.plugins.frontend import Frontend, Package
from tests.capture.small import ReluToTanh, outline, record, traced


@pytest.fixture
def register(monkeypatch):
    """Registers a front end with the given hooks, on the functions in `source`."""

    def register(source, *hooks):
        tool = types.ModuleType("own_tool")
        exec(source, vars(tool))
        table = types.ModuleType("own_hooks")
        table.hooks = lambda: list(hooks)
        monkeypatch.setitem(sys.modules, "own_tool", tool)
        monkeypatch.setitem(sys.modules, "own_hooks", table)
        frontend = Frontend("own", Package("own_tool", (1,)), "own_hooks")
        monkeypatch.setattr(registry, "_FRONTENDS", [*registry.frontends(), frontend])
        return tool

    return register


def begin_labelled(tree, call):
    return call.step(call["label"], "pass")


LABELLED = Hook("own_tool", "tidy", begin_labelled, reads=("label",))


def test_a_front_end_that_is_registered_late_reads_arguments_however_they_are_given(register):
    tool = register("def tidy(graph, label='default'): pass", LABELLED)

    def work():
        tool.tidy(traced())
        tool.tidy(traced(), "by position")
        tool.tidy(label="by name", graph=traced())

    assert outline(record(work)) == ["default", "by position", "by name"]


@pytest.mark.gaps
@pytest.mark.parametrize(
    ("source", "gap"),
    [
        ("def clean(graph, label): pass", "own_tool.tidy is not there to be hooked"),
        ("tidy = print", "own_tool.tidy is not there to be hooked"),
        ("def tidy(graph, label): yield", "own_tool.tidy is not there to be hooked"),
        (
            "def tidy(graph, title, **options): pass",
            "own_tool.tidy has no parameter named label, so it is not hooked",
        ),
    ],
)
def test_a_function_or_a_parameter_that_has_moved_is_one_warning_and_a_gap(register, source, gap):
    register(source, LABELLED)
    with pytest.warns(RuntimeWarning, match="own_tool.tidy") as caught:
        recording = record(lambda: ReluToTanh()(traced()))
    assert len(caught) == 1
    assert (recording.gaps, recording.internal_errors) == ((gap,), ())
    assert outline(recording) == ["ReluToTanh"]


@pytest.mark.gaps
def test_a_method_that_is_no_longer_a_function_is_a_gap(register):
    register("class Tool: run = print", Hook("own_tool", "Tool.run", begin_function))
    with pytest.warns(RuntimeWarning):
        assert record(lambda: None).gaps == ("own_tool.Tool.run is not there to be hooked",)


def test_an_override_may_rename_a_parameter_that_is_given_by_position(register):
    source = "class Tool:\n def run(self, graph, label): pass\n"
    source += "class Own(Tool):\n def run(self, module, title): pass"
    tool = register(source, Hook("own_tool", "Tool.run", begin_labelled, reads=("label",)))
    assert outline(record(lambda: tool.Own().run(traced(), "mine"))) == ["mine"]


@pytest.mark.gaps
def test_a_hook_cannot_read_a_parameter_that_it_did_not_declare(register):
    tool = register("def tidy(graph, label): return 7", Hook("own_tool", "tidy", begin_labelled))
    with pytest.warns(RuntimeWarning), Recorder() as recorder:
        assert tool.tidy(traced(), "mine") == 7
    assert recorder.recording().internal_errors == ("recording tidy failed: KeyError: 'label'",)


@pytest.mark.gaps
@pytest.mark.parametrize("module", ["torch.fx.moved_away", "torch.moved_away.passes"])
def test_a_module_that_has_moved_is_a_gap_although_nobody_imports_it(register, module):
    register("", Hook(module, "tidy", begin_function))
    with pytest.warns(RuntimeWarning):
        assert record(lambda: None).gaps == (f"the module {module} is not there to be hooked",)


def test_a_package_that_is_not_installed_is_no_gap(register):
    backend = "torch.absent_backend"
    register(
        "",
        Hook("absent_package.passes", "tidy", begin_function),
        Hook(f"{backend}.partitioner", "tidy", begin_function, optional_package=backend),
    )
    assert record(lambda: None).gaps == ()


@pytest.mark.gaps
def test_an_old_torch_is_one_warning_for_all_the_hooks_that_it_lacks(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    monkeypatch.delattr(torch.export, "draft_export")
    with pytest.warns(RuntimeWarning, match=r"torch 2\.9\.1\+cpu is older than 2\.13") as caught:
        recording = record(lambda: ReluToTanh()(traced()))
    assert len(caught) == 1
    old, moved = recording.gaps
    assert old.startswith("torch 2.9.1+cpu is older")
    assert moved == "torch.export.draft_export is not there to be hooked"
    assert outline(recording) == ["ReluToTanh"]


@pytest.mark.parametrize("version", ["2.13.0a0+git1234", "2.100.0", "3.0.dev1", "unknown"])
def test_no_other_version_counts_as_old(monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    assert record(lambda: None).gaps == ()


def test_export_is_recorded_behind_a_wrapper_that_hides_its_parameters(monkeypatch):
    export = torch.export.export
    monkeypatch.setattr(torch.export, "export", lambda *args, **kwargs: export(*args, **kwargs))
    recording = record(lambda: torch.export.export(torch.nn.ReLU(), (torch.ones(2),)))
    assert (outline(recording), recording.model) == (["export"], "ReLU")


@pytest.mark.slow
def test_every_hook_is_there_in_this_torch_and_executorch():
    for hook in all_hooks():
        importlib.import_module(hook.module)
    assert record(lambda: None).gaps == ()
