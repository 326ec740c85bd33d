"""An interrupt or a fork starts no deferred work, and leaves a consistent trace."""

import os
import sys
from contextlib import suppress

import pytest
from torch.fx.passes.infra.pass_manager import PassManager

from graphscope.capture.recorder import FORKED, INTERRUPTED, Recorder
from graphscope.capture.steps.tree import CUT_SHORT
from graphscope.model import Check
from tests.capture.small import ReluToTanh, outline, traced


class Terminated(BaseException):
    pass


class Witness:
    """An instrument that notes its calls, and raises `error` from the first named `fails_in`."""

    def __init__(self, name="witness", fails_in=None, error=KeyboardInterrupt):
        self.name = name
        self.fails_in = fails_in
        self.error = error
        self.calls = []

    def note(self, method, detail):
        self.calls.append((method, detail))
        if method == self.fails_in:
            self.fails_in = None
            raise self.error

    def opened(self, call, before):
        self.note("opened", call.name)

    def closed(self, call, after, result, raised):
        self.note("closed", "raised" if raised else "returned")

    def finish(self, recording, interrupted):
        self.note("finish", "interrupted" if interrupted else "whole")
        return [Check(0, "values", "same", self.name)]


@pytest.mark.parametrize(
    ("error", "finish"),
    [
        (ValueError, "whole"),
        (SystemExit, "whole"),
        pytest.param(KeyboardInterrupt, "interrupted", marks=pytest.mark.gaps),
        pytest.param(Terminated, "interrupted", marks=pytest.mark.gaps),
    ],
)
def test_instruments_are_told_whether_an_interrupt_ended_the_block(error, finish):
    witness = Witness()
    with pytest.raises(error), Recorder([witness]) as recorder:
        ReluToTanh()(traced())
        raise error
    assert witness.calls[-1] == ("finish", finish)
    assert (INTERRUPTED in recorder.recording().gaps) == (finish == "interrupted")
    assert len(recorder.recording().checks) == 1


@pytest.mark.gaps
def test_an_interrupt_in_one_finish_keeps_the_results_of_the_others():
    instruments = [Witness("first"), Witness("second", fails_in="finish"), Witness("third")]
    with pytest.raises(KeyboardInterrupt), Recorder(instruments) as recorder:
        ReluToTanh()(traced())
    finishes = [instrument.calls[2:] for instrument in instruments]
    assert finishes == [[("finish", "whole")], [("finish", "whole")], [("finish", "interrupted")]]
    recording = recorder.recording()
    assert [check.detail for check in recording.checks] == ["first", "third"]
    assert (recording.gaps, recording.internal_errors) == ((INTERRUPTED,), ())


@pytest.mark.gaps
@pytest.mark.parametrize("method", ["opened", "closed", "finish"])
def test_an_exception_in_an_instrument_is_an_internal_error_and_the_others_go_on(method):
    instruments = [Witness(fails_in=method, error=ValueError("bad")), Witness("other")]
    with pytest.warns(RuntimeWarning), Recorder(instruments) as recorder:
        ReluToTanh()(traced())
    assert recorder.recording().internal_errors == ("the check Witness failed: ValueError: bad",)
    assert recorder.recording().checks[-1].detail == "other"


@pytest.mark.gaps
@pytest.mark.parametrize(("method", "has_run"), [("opened", False), ("closed", True)])
def test_an_interrupt_in_an_instrument_reaches_the_user_who_may_go_on(method, has_run):
    earlier, later, outer_witness = Witness(), Witness(), Witness()
    module = traced()
    instruments = [earlier, Witness(fails_in=method), later]
    with Recorder([outer_witness]) as outer, Recorder(instruments) as inner:
        with pytest.raises(KeyboardInterrupt):
            ReluToTanh()(module)
        assert ("torch.tanh" in str(module.graph)) == has_run
        PassManager([ReluToTanh()])(traced())
    for witness in (earlier, later, outer_witness):
        methods = [method for method, _ in witness.calls]
        assert methods.count("opened") == methods.count("closed")
    for recorder in (inner, outer):
        assert outline(recorder.recording())[:3] == ["ReluToTanh", "PassManager", "  ReluToTanh"]
        assert recorder.recording().steps[0].gaps == (CUT_SHORT,)


class InterruptAtCall:
    """Raises KeyboardInterrupt as the n-th function below the recorder's methods begins."""

    def __init__(self, number):
        self.left = number
        self.raised = False

    def __call__(self, frame, event, argument):
        module = frame.f_globals.get("__name__", "")
        is_generator = frame.f_code.co_name == "<genexpr>"  # Closing one swallows exceptions.
        parts = ("graphscope.capture.steps", "graphscope.capture.snapshot")
        if module.startswith(parts) and not is_generator:
            self.left -= 1
            if self.left == 0:
                self.raised = True
                raise KeyboardInterrupt


@pytest.mark.gaps
def test_an_interrupt_anywhere_in_a_hook_reaches_the_user_and_leaves_no_step_open():
    for number in range(1, 10_000, 23):
        interrupt = InterruptAtCall(number)
        module, next_module = traced(), traced()
        reached_user = False
        tracer = sys.gettrace()
        with Recorder() as recorder:
            try:
                sys.settrace(interrupt)
                PassManager([ReluToTanh()])(module)
            except KeyboardInterrupt:
                reached_user = True
            finally:
                sys.settrace(tracer)
            ReluToTanh()(next_module)
        recording = recorder.recording()
        assert reached_user == interrupt.raised
        assert recording.internal_errors == ()
        last = [step for step in recording.steps if step.kind == "pass"][-1]
        assert (last.parent, last.after.nodes[1].target) == (None, "torch.tanh")
        if not interrupt.raised:
            break
    assert 100 < number < 5000


def test_a_child_that_is_forked_in_the_block_calls_no_instrument():
    witness = Witness()
    child = None
    try:
        with suppress(SystemExit), Recorder([witness]) as recorder:
            ReluToTanh()(traced())
            child = os.fork()
            if child == 0:
                witness.calls.clear()
                ReluToTanh()(traced())
                sys.exit(0)
    finally:
        if child == 0:
            recording = recorder.recording()
            seen = (witness.calls, len(recording.steps), recording.gaps)
            os._exit(0 if seen == ([], 2, (FORKED,)) else 1)
    _, status = os.waitpid(child, 0)
    assert status == 0
    assert witness.calls[-1] == ("finish", "whole")
