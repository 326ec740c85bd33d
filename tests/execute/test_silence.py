"""What graphscope runs or infers says nothing, and what the user's threads say is not lost."""

import io
import logging
import os
import sys
import threading
import warnings

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs
from tests.verify.stories import calling, faults

meanwhile = []


def say(word):
    print(word, "printed")
    print(word, "complained", file=sys.stderr)
    logging.getLogger("kernel").warning("%s logged", word)
    warnings.warn(f"{word} warned", stacklevel=1)


def noisy(x: torch.Tensor) -> torch.Tensor:
    say("kernel")
    os.write(1, b"kernel wrote\n")
    os.write(2, b"kernel wrote\n")
    while meanwhile:
        (thread := meanwhile.pop()).start()
        thread.join()
    return torch.cat([x, x])


torch.library.custom_op("graphscope_tests::noisy", noisy, mutates_args=()).register_fake(noisy)


@pytest.mark.parametrize("verify", [False, True])
def test_a_custom_op_is_silent_and_another_thread_is_not(verify, capfd, monkeypatch):
    logger, logged = logging.getLogger("kernel"), io.StringIO()
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(logged)])
    monkeypatch.setattr(logger, "propagate", False)
    module = export(nn.ReLU(), (torch.ones(2),)).module()
    meanwhile.append(threading.Thread(target=say, args=("user",)))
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
    assert capfd.readouterr() == (
        "before\nuser printed\nlater printed\n",
        "user complained\nlater complained\n",
    )
    assert logged.getvalue() == "user logged\nlater logged\n"
    assert [str(each.message) for each in warned] == ["user warned", "later warned"]
