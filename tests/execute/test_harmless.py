"""What graphscope runs or infers says nothing, and touches nothing that threads share."""

import io
import logging
import os
import subprocess
import sys
import threading
import time
import warnings

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.execute.jobs import launch
from tests.verify.stories import block, calling, copy_last_input, faults, outcomes


def say(word):
    print(word, "printed")
    print(word, "complained", file=sys.stderr)
    logging.getLogger("kernel").warning("%s logged", word)
    warnings.warn(f"{word} warned", stacklevel=1)


def noisy(x: torch.Tensor) -> torch.Tensor:
    say("kernel")
    os.write(1, b"kernel wrote\n")
    os.write(2, b"kernel wrote\n")
    return torch.cat([x, x])


torch.library.custom_op("graphscope_tests::noisy", noisy, mutates_args=()).register_fake(noisy)


@pytest.mark.parametrize("verify", [False, True])
def test_a_custom_op_is_silent(verify, capfd, monkeypatch):
    logger, logged = logging.getLogger("kernel"), io.StringIO()
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(logged)])
    monkeypatch.setattr(logger, "propagate", False)
    module = export(nn.ReLU(), (torch.ones(2),)).module()
    with open(1, "w", closefd=False) as out, open(2, "w", 1, closefd=False) as err:
        monkeypatch.setattr(sys, "stdout", out)
        monkeypatch.setattr(sys, "stderr", err)
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            print("before")
            with gs.record(verify and torch.ones(2)) as trace, gs.step("noisy", module):
                calling(module, "aten.relu").target = torch.ops.graphscope_tests.noisy.default
            say("later")
        monkeypatch.undo()

    assert faults(trace, "stale-val") == [("noisy", "relu")]
    assert faults(trace) == ([("noisy", "relu")] if verify else [])
    assert capfd.readouterr() == ("before\nlater printed\n", "later complained\n")
    assert logged.getvalue() == "later logged\n"
    assert [str(warning.message) for warning in warned] == ["later warned"]


def reseeding(x: torch.Tensor) -> torch.Tensor:
    torch.manual_seed(1)
    return x.clone()


custom_op = torch.library.custom_op("graphscope_tests::reseeding", reseeding, mutates_args=())
custom_op.register_fake(reseeding)


def test_a_custom_op_that_reseeds_leaves_the_users_generator_alone():
    module = export(nn.ReLU(), (torch.ones(2),)).module()
    state = torch.get_rng_state()
    with gs.record(torch.ones(2)) as trace, gs.step("reseeding", module):
        calling(module, "aten.relu").target = torch.ops.graphscope_tests.reseeding.default

    assert outcomes(trace)["reseeding"] == "same"
    assert torch.equal(torch.get_rng_state(), state)


def test_inferring_a_type_gives_none_of_torchs_warnings(capfd):
    module = export(nn.ReLU(), (torch.ones(1),)).module()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with gs.record() as trace, gs.step("deviation", module):
            # One element has no standard deviation, and torch's C++ warns of that.
            calling(module, "aten.relu").target = torch.ops.aten.std.default

    assert faults(trace, "stale-val") == [("deviation", "relu")]
    assert (warned, capfd.readouterr().err) == ([], "")


class Meanwhile(threading.Thread):
    """Calls a function over and over during a `with` block, and keeps what it gives."""

    def __init__(self, function):
        super().__init__()
        self.seen = []
        self._function = function
        self._done = threading.Event()

    def run(self):
        while not self._done.is_set():
            self.seen.append(self._function())
            time.sleep(0.0002)

    def __enter__(self):
        self.start()
        return self.seen

    def __exit__(self, *ending):
        self._done.set()
        self.join()


def retarget_often(module):
    node = calling(module, "aten.tanh")
    for name in ("sin", "cos", "exp", "relu", "abs", "neg", "erf", "sigmoid"):
        with gs.step(name, module):
            node.target = getattr(torch.ops.aten, name).default


@pytest.mark.parametrize(("verify", "can_fork"), [(False, True), (True, True), (True, False)])
def test_another_thread_draws_what_it_would_have(verify, can_fork, monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", can_fork)
    inputs = (torch.ones(4),)
    module = export(nn.Sequential(nn.Dropout(), nn.Tanh()), inputs).module()

    torch.manual_seed(5)
    with Meanwhile(lambda: torch.rand(1).item()) as drawn, gs.record(verify and inputs) as trace:
        retarget_often(module)

    torch.manual_seed(5)
    assert len(drawn) > 1
    assert drawn == [torch.rand(1).item() for _ in drawn]
    assert bool(faults(trace)) == verify


@pytest.mark.parametrize("can_fork", [True, False])
def test_another_thread_sees_no_patch(can_fork, monkeypatch):
    def shared_state():
        streams = "write" in vars(sys.stdout), os.fstat(1).st_ino, os.fstat(2).st_ino
        return streams, logging.Logger.callHandlers, logging.root.manager.disable

    monkeypatch.setattr(launch, "CAN_FORK", can_fork)
    model, inputs = block()
    module = export(model, inputs).module()
    usual = shared_state()
    with Meanwhile(shared_state) as seen, gs.record(inputs):
        retarget_often(module)

    assert set(seen) == {usual}


def test_the_users_torch_modes_do_not_see_a_run():
    class Counting(torch.overrides.TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += function is torch.ops.aten.tanh.default
            return function(*args, **(kwargs or {}))

    model, inputs = block()
    module = export(model, inputs).module()
    with gs.record(inputs) as trace, Counting() as mode, gs.step("right", module):
        copy_last_input(module)

    assert (outcomes(trace)["right"], mode.calls) == ("same", 0)


THREADED = """
import torch, graphscope as gs
from tests.verify.stories import copy_last_input, outcomes

torch.set_num_threads(2)
x = torch.randn(512, 512)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Tanh())
model(x)
module = torch.export.export(model, (x,)).module()
with gs.record(verify=x) as trace, gs.step("right", module):
    copy_last_input(module)
print(outcomes(trace))
"""


@pytest.mark.slow
def test_a_graph_runs_after_the_user_has_computed_on_several_threads():
    """A child that is forked from such a thread hangs in its first parallel op."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", THREADED]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert done.stdout == "{'right': 'same'}\n", done.stderr
