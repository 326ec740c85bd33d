"""The user's passes, warnings and tasks behave inside a recording as they do outside it."""

import asyncio
import contextlib
import logging
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import BufferingHandler

import cloudpickle
import pytest
import torch
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.capture.small import ReluToTanh, traced


def test_a_pass_that_is_pickled_by_value_takes_nothing_of_graphscope_along():
    class Local(PassBase):
        def call(self, module):
            return PassResult(module, "class")

    def local(module):
        return PassResult(module, True)

    with gs.record() as trace:
        passes = [Local(), PassManager([local])]
        for run in passes:
            run(traced())
        data = cloudpickle.dumps(passes)
    assert [step.name for step in trace.steps] == ["Local", "PassManager", "local"]
    assert b"graphscope.capture" not in data
    assert [run(traced()).modified for run in pickle.loads(data)] == ["class", True]


@pytest.mark.parametrize("stacklevel", [1, 2, 3])
def test_a_warning_and_a_log_line_name_the_same_place(stacklevel, monkeypatch):
    logged = BufferingHandler(capacity=10)
    monkeypatch.setattr(logging.getLogger("mine"), "handlers", [logged])

    class Deprecated(PassBase):
        def call(self, module):
            warnings.warn("use another pass", FutureWarning, stacklevel=stacklevel)
            # Only since Python 3.11 does logging pass over hidden frames as it counts.
            level = stacklevel if sys.version_info >= (3, 11) else 1
            logging.getLogger("mine").warning("use another pass", stacklevel=level)
            return PassResult(module, False)

    def places(context):
        with pytest.warns(FutureWarning, match="another pass") as caught, context:
            Deprecated()(traced())
        line = logged.buffer[-1]
        return caught[-1].filename, caught[-1].lineno, line.pathname, line.lineno

    assert places(gs.record()) == places(contextlib.nullcontext())


async def edit(name, pause_inside=False):
    module = traced()
    for number in (1, 2):
        with gs.step(f"{name}{number}", module):
            if pause_inside:
                await asyncio.sleep(0)
            ReluToTanh()(module)
        await asyncio.sleep(0)


def test_each_asyncio_task_has_its_own_recording():
    async def lower(name):
        with gs.record() as trace:
            await edit(name, pause_inside=True)
        return [step.name for step in trace.steps]

    async def both():
        return await asyncio.gather(lower("a"), lower("b"))

    assert asyncio.run(both()) == [
        ["a1", "ReluToTanh", "a2", "ReluToTanh"],
        ["b1", "ReluToTanh", "b2", "ReluToTanh"],
    ]


def test_tasks_that_begin_inside_a_recording_belong_to_it():
    async def both():
        with gs.record() as trace:
            await asyncio.gather(edit("a"), edit("b"))
        return [step.name for step in trace.steps if step.parent is None]

    assert asyncio.run(both()) == ["a1", "b1", "a2", "b2"]


@pytest.mark.gaps
def test_a_step_that_waits_does_not_take_in_the_steps_of_another_task():
    async def both():
        with gs.record() as trace:
            await asyncio.gather(edit("a", pause_inside=True), edit("b"))
        return trace

    with pytest.warns(RuntimeWarning, match="asyncio task"):
        trace = asyncio.run(both())
    assert [step.name for step in trace.find("a1").children] == ["ReluToTanh"]


@pytest.mark.gaps
def test_a_lowering_in_a_worker_thread_is_a_warning():
    with pytest.warns(RuntimeWarning, match="another thread"), gs.record() as trace:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ReluToTanh(), traced()).result()
        asyncio.run(asyncio.to_thread(ReluToTanh(), traced()))
    assert len(trace.steps) == 0


def test_a_compiled_function_may_call_a_pass():
    class Idle(PassBase):
        def call(self, graph_module):
            return PassResult(graph_module, False)

    module = torch.fx.symbolic_trace(lambda x: x + 1)

    def doubled(x):
        Idle()(module)
        return x * 2

    with gs.record() as trace:
        result = torch.compile(doubled, backend="eager")(torch.ones(2))
    assert result.tolist() == [2.0, 2.0]
    assert trace.find("Idle").kind == "pass"
    assert vars(Idle.call) == {}
