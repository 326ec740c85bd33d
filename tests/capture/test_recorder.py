import gc
import inspect
import io
import subprocess
import sys
import threading
import traceback
import warnings
import weakref

import pytest
import torch
from torch import fx, nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager

from graphscope.capture.recorder import Recorder
from graphscope.capture.snapshot import meta_readers
from graphscope.capture.snapshot.reader import SnapshotReader
from graphscope.capture.steps import progress
from graphscope.model import GraphscopeError
from tests.capture.small import ReluToTanh, outline, record, retarget, traced
from tests.cases import lowerings


class Raise(PassBase):
    def __init__(self, error):
        self.error = error

    def call(self, graph_module):
        retarget(graph_module)
        raise self.error


class OwnPass(PassBase):
    def call(self, graph_module):
        return PassResult(graph_module, False)


def hooked_state():
    functions = (export, fx.Node.__init__, fx.Interpreter.run_node, PassBase.__call__, Raise.call)
    return (
        [(f.__code__, dict(vars(f))) for f in functions],
        list(sys.meta_path),
        set(vars(PassBase)),
    )


@pytest.mark.parametrize(
    "error",
    [ValueError("mine"), SystemExit(3), pytest.param(KeyboardInterrupt(), marks=pytest.mark.gaps)],
)
def test_the_users_exception_propagates_and_every_hook_is_removed(error):
    before = hooked_state()
    with pytest.raises(type(error)) as caught, Recorder() as recorder:
        Raise(error)(traced())
    (failed,) = recorder.recording().steps
    assert caught.value is error
    assert (failed.error.type, failed.after.nodes[1].target) == (type(error).__name__, "torch.tanh")
    assert hooked_state() == before


def frame_names(entries):
    """Python 3.10 raises again with the traceback as it was caught, so the hooks' frames stay."""
    frames = traceback.extract_tb(entries)
    is_old = sys.version_info < (3, 11)
    return [frame.name for frame in frames if not (is_old and "<graphscope" in frame.filename)]


def test_a_traceback_and_a_signature_read_as_they_do_without_recording():
    def frames():
        with pytest.raises(ValueError) as caught:
            Raise(ValueError())(traced())
        return frame_names(caught.tb), inspect.signature(export)

    with Recorder():
        recorded = frames()
    assert recorded == frames()


@pytest.mark.parametrize(
    "fail",
    [
        lambda: fx.Interpreter(traced()).run("no tensor"),
        lambda: fx.Graph().call_function("no function"),
        lambda: fx.Graph().node_copy(list(traced().graph.nodes)[1], {}.__getitem__),
    ],
)
def test_the_hooks_on_single_nodes_leave_no_frame_in_a_traceback(fail):
    def frames():
        with pytest.raises((TypeError, ValueError, KeyError)) as caught:
            fail()
        return frame_names(caught.tb)

    with Recorder():
        recorded = frames()
    assert recorded == frames()


def test_a_patch_that_the_user_makes_inside_the_block_is_kept(monkeypatch):
    monkeypatch.setattr(fx.Interpreter, "run_node", fx.Interpreter.run_node)
    with Recorder():
        inner = fx.Interpreter.run_node
        own = fx.Interpreter.run_node = lambda self, n: inner(self, n)
    assert fx.Interpreter.run_node is own
    assert fx.Interpreter(traced()).run(torch.ones(1)).item() == 2


@pytest.mark.gaps
def test_a_method_with_other_parameters_is_left_alone_and_is_a_gap(monkeypatch):
    monkeypatch.setattr(fx.Interpreter, "run_node", lambda self, n, more=0: more)
    with pytest.warns(RuntimeWarning, match="Interpreter.run_node"), Recorder():
        assert fx.Interpreter(traced()).run_node(None, more=3) == 3


@pytest.mark.parametrize(
    "case",
    [
        "stale_tag_healthy", "delegate_info_one_call", "backend_cortex_m", "backend_ethos_u",
        "backend_vulkan", "backend_cadence",
    ],
)  # fmt: skip
@pytest.mark.slow
def test_the_pte_is_the_same_bytes(recorded, case):
    """Core ML's differs from one run to the next even without recording."""
    assert recorded(case)[1].buffer == lowerings.CASES[case]().buffer


def test_no_random_state_is_used_and_nothing_is_kept_alive():
    model = nn.Linear(4, 4)
    state = torch.get_rng_state()
    with Recorder() as recorder:
        module = PassManager([ReluToTanh()])(export(model, (torch.ones(4),)).module()).graph_module
        held = [weakref.ref(module), weakref.ref(module.graph)]
        del module
        gc.collect()
        assert [ref() for ref in held] == [None, None]
    weight = weakref.ref(model.weight)
    del model
    gc.collect()
    assert weight() is None
    assert torch.equal(torch.get_rng_state(), state)
    assert len(recorder.recording().steps) == 4


def test_nested_recordings_both_see_the_inner_steps():
    with Recorder() as outer:
        with Recorder() as inner:
            ReluToTanh()(traced())
        PassManager([retarget])(traced())
    assert outline(inner.recording()) == ["ReluToTanh"]
    assert outline(outer.recording()) == ["ReluToTanh", "PassManager", "  retarget"]


def test_a_recording_is_entered_once_and_can_be_read_meanwhile():
    with Recorder() as recorder:
        ReluToTanh()(traced())
        assert recorder.recording() is recorder.recording()
        assert outline(recorder.recording()) == ["ReluToTanh"]
    with pytest.raises(GraphscopeError, match="has been used"), recorder:
        pass


@pytest.mark.gaps
def test_each_thread_has_its_own_recording_and_an_unrecorded_one_is_noted():
    own = []

    def run(work):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    with Recorder() as recorder:
        run(lambda: own.append(record(lambda: ReluToTanh()(traced()))))
        assert recorder.recording().gaps == ()
        with pytest.warns(RuntimeWarning, match="another thread") as caught:
            run(lambda: ReluToTanh()(traced()))
        assert caught[0].filename == __file__
        PassManager([retarget])(traced())
    assert outline(own[0]) == ["ReluToTanh"]
    assert outline(recorder.recording()) == ["PassManager", "  retarget"]
    assert "another thread" in recorder.recording().gaps[0]


def test_torch_compile_works_inside_a_recording():
    def backend(module, inputs):
        return ReluToTanh()(module).graph_module

    with Recorder() as recorder:
        result = torch.compile(lambda x: torch.relu(x), backend=backend)(-torch.ones(1))
    assert result.item() == pytest.approx(-0.7616, abs=1e-4)
    assert outline(recorder.recording())[1:4] == ["  Dynamo", "  backend", "    ReluToTanh"]


@pytest.mark.gaps
def test_a_broken_hook_is_one_warning_and_a_gap(monkeypatch):
    monkeypatch.setattr(SnapshotReader, "read", lambda *args: 1 / 0)
    module = traced()
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError") as caught:
        recording = record(lambda: PassManager([retarget, OwnPass()])(module))
    assert len(caught) == 1
    assert list(module.graph.nodes)[1].target is torch.tanh
    assert recording.internal_errors == recording.steps[0].gaps
    assert "ZeroDivisionError" in recording.steps[0].gaps[0]
    assert outline(recording) == ["PassManager", "  retarget", "  OwnPass"]


@pytest.mark.gaps
def test_a_broken_reader_marks_its_step_even_when_warnings_are_errors(monkeypatch, capsys):
    monkeypatch.setitem(meta_readers.READERS, "mine", meta_readers.Reader(lambda value: 1 / 0))
    module = traced()
    next(iter(module.graph.nodes)).meta["mine"] = [1]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        (step,) = record(lambda: ReluToTanh()(module)).steps
    assert step.gaps == ("reading meta['mine'] failed: ZeroDivisionError: division by zero",)
    assert capsys.readouterr().err.count("graphscope:") == 1


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_in_a_terminal_and_not_in_a_log(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    record(lambda: ReluToTanh()(traced()))
    assert ("graphscope: 1 steps" in stream.getvalue()) is terminal


IMPORTS_INSIDE = """
import sys, torch
from graphscope.capture.recorder import Recorder

with Recorder():
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
print("executorch" in sys.modules)
with Recorder() as first:
    from executorch.exir import to_edge
    to_edge(program)
to_edge(program)
with Recorder() as second:
    to_edge(program)
for recording in (first.recording(), second.recording()):
    print([step.name for step in recording.steps if step.parent is None], recording.gaps)
"""


@pytest.mark.slow
def test_executorch_is_hooked_when_the_user_imports_it_and_not_before():
    run = subprocess.run(
        [sys.executable, "-c", IMPORTS_INSIDE], capture_output=True, text=True, check=True
    )
    assert run.stdout.splitlines() == ["False", "['to_edge'] ()", "['to_edge'] ()"]
