"""`trace.passes` and its card: each distinct pass, what it did and the CPU time that it took."""

import gc
import time
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.export import export
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from graphscope import model
from graphscope.analysis import timeline
from graphscope.capture.recorder import Recorder
from graphscope.model.collector import collector_paused
from tests.capture.small import ReluToTanh, traced


class Idle(PassBase):
    def call(self, module):
        return PassResult(module, True)


class Both(PassBase):
    def call(self, module):
        Idle()(module)
        return ReluToTanh()(module)


def counts(trace):
    return sorted((row.name, row.runs, row.changed, row.skipped) for row in trace.passes)


def with_times(trace, cpu_seconds):
    """The same trace, with a time for each step by its name."""
    recording = trace._source()
    steps = tuple(replace(step, cpu_seconds=cpu_seconds.get(step.name)) for step in recording.steps)
    timed = replace(recording, steps=steps)
    return gs.Trace(lambda: timed)


@pytest.fixture(scope="module")
def trace():
    with gs.record() as trace:
        PassManager([Both(), ReluToTanh(), Idle()])(traced())
    return trace


TIMES = {"PassManager": 10.0, "Both": 4.0, "ReluToTanh": 0.5, "Idle": 2.0}


def test_each_pass_has_one_row_which_a_saved_trace_has_too(trace, tmp_path):
    assert counts(trace) == [("Both", 1, 1, 0), ("Idle", 2, 0, 0), ("ReluToTanh", 2, 1, 0)]
    trace.save(tmp_path / "run.gscope")
    assert gs.load(tmp_path / "run.gscope").passes == trace.passes


def test_the_time_of_a_pass_inside_another_counts_once(trace):
    passes = with_times(trace, TIMES).passes
    assert [(row.name, row.seconds) for row in passes] == [
        ("Idle", 4.0),
        ("Both", 1.5),
        ("ReluToTanh", 1.0),
    ]
    assert '<td style="text-align:left">1.5 s</td>' in passes._repr_html_()


def test_the_card_says_where_the_time_goes_and_which_passes_did_nothing(trace):
    assert str(with_times(trace, TIMES).summary).endswith(
        "### Passes\n\n"
        "**10.0 s** of CPU time in the whole lowering; 65% of it goes to passes, "
        "and 45% to runs of them that changed nothing\n\n"
        "- Idle: 4.0 s · changed 0 of 2\n"
        "- Both: 1.5 s · changed 1 of 1\n"
        "- ReluToTanh: 1.0 s · changed 1 of 2\n\n"
        "1 of 3 passes never changed the graph: Idle. "
        "Outside the passes, the time goes to PassManager (3.5 s).\n"
    )


def test_a_file_without_cpu_times_says_that_they_are_unknown(trace):
    older = with_times(trace, {})
    assert [row.seconds for row in older.passes] == [None, None, None]
    assert "**3 passes** in 5 runs; their CPU time is unknown" in str(older.summary)


def test_the_time_is_that_of_the_cpu_and_leaves_out_every_recording(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])

    class Works(PassBase):
        def call(self, module):
            clock[0] += 2
            return Idle()(module)

    class SlowCheck:
        def opened(self, *_, **__):
            clock[0] += 64

        closed = opened

        def finish(self, recording, interrupted):
            return []

    with collector_paused(), gs.record() as trace, Recorder([SlowCheck()]):
        Works()(traced())
    assert [row.seconds for row in trace.passes] == pytest.approx([2, 0], abs=1e-9)


def test_two_classes_of_one_name_are_two_passes():
    others = type("Idle", (ReluToTanh,), {"__module__": "others"})
    with gs.record() as trace:
        PassManager([Idle(), others()])(traced())
    assert counts(trace) == [("Idle", 1, 0, 0), ("Idle", 1, 1, 0)]
    assert "never changed the graph: Idle (tests.api.test_passes.Idle)." in str(trace.summary)


def test_a_skipped_pass_has_not_run_and_so_is_not_called_idle():
    with gs.record() as trace, gs.skip("ReluToTanh"):
        ReluToTanh()(traced())
    assert counts(trace) == [("ReluToTanh", 0, 0, 1)]
    assert trace.passes[0].seconds == 0
    assert "never changed" not in str(trace.summary)


def test_the_card_says_that_it_covers_both_models():
    with gs.record() as trace:
        for module in (nn.ReLU(), nn.Tanh()):
            Idle()(export(module, (torch.ones(2),)).graph_module)
    assert counts(trace) == [("Idle", 2, 0, 0)]
    assert "of CPU time in the lowering of 2 models" in str(trace.summary)


def test_no_diff_is_needed_where_the_graph_is_untouched_or_has_other_operators(trace, monkeypatch):
    monkeypatch.setattr(timeline, "diff", None)
    assert [row.changed for row in with_times(trace, TIMES).passes] == [0, 1, 1]


def test_a_trace_without_passes_has_no_card():
    recording = model.Recording((model.Step(0, "executorch_program", "stage"),))
    trace = gs.Trace(lambda: recording)
    assert trace.passes == []
    assert "No pass is known to have run" in trace.passes._repr_html_()
    assert "Passes" not in str(trace.summary)


def test_a_garbage_collection_is_not_the_time_of_the_pass_that_it_falls_on():
    spent = []

    def collects(module):
        start = time.thread_time()
        gc.collect()
        spent.append(time.thread_time() - start)
        return PassResult(module, False)

    callbacks = list(gc.callbacks)
    with gs.record() as trace, gs.record():
        PassManager([collects])(traced())
    assert trace.passes[0].seconds < spent[0] / 2
    assert gc.callbacks == callbacks
