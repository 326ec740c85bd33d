"""A backend team's tests, and a way to run pytest on them in a process of its own."""

import subprocess
import sys

LOWERING = """
import torch
import graphscope as gs

X = torch.linspace(-2, 2, 8)

def lower(target=torch.ops.aten.sigmoid.default, name="SwapTanh", meanwhile=lambda: None):
    module = torch.export.export(torch.nn.Tanh(), (X,)).module()
    (node,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default)
    with gs.step(name, module):
        node.target = target
        module.recompile()
        meanwhile()
    return module

def check(module):
    assert torch.allclose(module(X), X.tanh())
"""

PASSES = """
import gc, threading, unittest, warnings
import pytest, torch
import graphscope as gs
from lowering import X, check, lower

def test_wrong():
    check(lower(name="Swap\\x1b[2JTanh"))

def test_right():
    check(lower(torch.ops.aten.tanh.default))

def test_wrong_but_passes():
    lower()

def test_fails_with_no_step():
    assert 1 == 2

@pytest.mark.xfail
def test_expected_to_fail():
    check(lower())

def test_skipped():
    lower()
    pytest.skip()

@pytest.fixture
def broken():
    check(lower())

def test_setup(broken):
    pass

@pytest.fixture
def checked_afterwards():
    module = lower()
    yield
    check(module)

def test_teardown(checked_afterwards):
    pass

def test_records_itself():
    with gs.record() as trace:
        lower(torch.ops.aten.tanh.default)
    assert [step.name for step in trace.steps] == ["export", "module", "SwapTanh"]

def test_in_a_thread(capfd):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        thread = threading.Thread(target=torch.export.export, args=(torch.nn.Tanh(), (X,)))
        thread.start()
        thread.join()
    assert (caught, capfd.readouterr().err) == ([], "")

class TestCase(unittest.TestCase):
    def test_unit(self):
        check(lower())

class TestShared:
    @pytest.fixture(scope="class")
    @staticmethod
    def shared():
        return lower(name="InFixture")

    def test_first(self, shared):
        lower(name="InFirstTest")

    def test_second(self, shared):
        check(shared)

    def test_third(self, request):
        check(request.getfixturevalue("shared"))

def test_with_subtests(subtests):
    with subtests.test():
        check(lower(name="InSubtest"))

def test_no_earlier_recording_is_left():
    gc.collect()
    recordings = [found for found in gc.get_objects() if type(found) is gs.model.Recording]
    assert [recording for recording in recordings if recording.steps] == []
"""


def run_pytest(folder, *arguments, **files):
    """Gives the exit status, and all that was printed. Each of `files` becomes a module."""
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr
