"""What a limit or an interrupt leaves of the search for accuracy."""

from types import SimpleNamespace

import pytest

import graphscope as gs
from graphscope.experiments.improve import search
from graphscope.verify.accuracy.float_search import FloatSearch
from tests.cases.float_layers import DATA, convert, pasted, spiked

pytestmark = pytest.mark.slow

NO_PASS = "The search ended before it had tried any pass for delegation, size or time."
NOT_EVERY_SET = "The search ended before it had tried other sets of layers to leave in float."


@pytest.fixture
def clock(monkeypatch):
    """It stands still, but for the ten seconds that `clock.lower` takes."""

    def lower(program):
        clock.now += 10
        return convert(program)

    clock = SimpleNamespace(now=0, lower=lower)
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def after_a_good_trial(monkeypatch, event):
    points = FloatSearch.points

    def with_event(search, target):
        for point in points(search, target):
            yield point
            if point.score > 20:
                event()

    monkeypatch.setattr(FloatSearch, "points", with_event)


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupt_of_the_trials_still_confirms_the_best_set(monkeypatch):
    after_a_good_trial(monkeypatch, interrupt)
    fixes = gs.improve(spiked(), convert, DATA, 90)
    assert fixes.stopped == "interrupted"
    assert ("second", "aten.linear.default", 0, 1) in pasted(fixes[0])["FLOAT_OPS"]
    assert "misses the target of 90.0 dB, but the search was cut short" in fixes[0].message
    assert fixes.notes == [NOT_EVERY_SET, NO_PASS]


@pytest.mark.gaps
def test_an_interrupt_of_the_confirming_lowering_leaves_the_set_in_a_note():
    steps = iter([convert, lambda program: interrupt()])
    fixes = gs.improve(spiked(), lambda program: next(steps)(program), DATA, 25)
    assert (list(fixes), fixes.stopped) == ([], "interrupted")
    assert fixes.notes[0].startswith("Leaving the layers first, second in float gave 3")
    assert "in a trial. That is no Fix" in fixes.notes[0]
    assert fixes.notes[1:] == [NOT_EVERY_SET, NO_PASS]


def test_the_trials_end_while_there_is_still_time_for_a_lowering(monkeypatch, clock):
    after_a_good_trial(monkeypatch, lambda: setattr(clock, "now", 95))
    fixes = gs.improve(spiked(), clock.lower, DATA, 25, max_seconds=100)
    assert fixes.stopped == "time limit"
    assert "The search was cut short, so fewer layers might do." in fixes[0].message


def test_a_first_lowering_that_takes_all_the_time_leaves_notes(clock):
    fixes = gs.improve(spiked(), clock.lower, DATA, 25, max_seconds=1)
    assert (list(fixes), fixes.stopped) == ([], "time limit")
    assert fixes.notes == [
        "The search ended before it had found any layers to leave in float.",
        NO_PASS,
    ]
