import threading

import pytest
import torch
from executorch.exir import to_edge
from torch.export import export

import graphscope as gs
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.experiments.improve.edit import intercepting


def noting(calls, name):
    def around(function, *args, **kwargs):
        calls.append(name)
        return function(*args, **kwargs)

    return Intercept("executorch.exir.program._program", "to_edge", around)


@pytest.fixture
def program():
    return export(torch.nn.ReLU(), (torch.ones(2),))


def test_a_call_comes_to_the_outer_block_first_and_is_recorded_once(program):
    calls = []

    with intercepting([noting(calls, "outer")]), gs.record() as trace:  # noqa: SIM117
        with intercepting([noting(calls, "inner")]):
            to_edge(program)

    assert calls == ["outer", "inner"]
    assert [step.name for step in trace.steps].count("to_edge") == 1


def test_another_thread_and_later_code_are_left_alone(program):
    calls, code = [], to_edge.__code__

    with pytest.raises(ZeroDivisionError), intercepting([noting(calls, "block")]):
        other = threading.Thread(target=to_edge, args=(program,))
        other.start()
        other.join()
        raise ZeroDivisionError

    assert calls == []
    assert to_edge.__code__ is code
