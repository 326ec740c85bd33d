"""How the search weighs what it measures, and which lowerings it spends on that."""

import random
from types import SimpleNamespace

import pytest
import torch

from graphscope.analysis.facts.fixes import Times
from graphscope.analysis.figures import Figures
from graphscope.execute.inputs import Inputs
from graphscope.execute.runtime.jobs import Turn, Turns
from graphscope.experiments.improve.calls import Call
from graphscope.experiments.improve.remedies import choosing
from graphscope.experiments.improve.remedies.changes import changes, main_gain
from graphscope.experiments.improve.remedies.runs import Ran
from graphscope.experiments.improve.remedies.sameness import Sameness, sameness
from graphscope.experiments.improve.remedies.table import Remedy
from graphscope.experiments.improve.remedies.trials import Measured, Trial
from graphscope.experiments.improve.search import LimitReachedError, Limits, Search
from graphscope.experiments.improve.times import timed

TOPICS = frozenset({"delegation", "size", "memory", "time"})
AS_FAST = (Times(None, "forward", 0.02, 0.02, 32, is_beyond_noise=False),)


def lowered(delegates=4, outside=10, file=100_000, arena=50_000):
    return SimpleNamespace(
        figures=[Figures(None, "forward", delegates, 20, outside, file, arena, None, None, None)]
    )


@pytest.fixture
def choose(monkeypatch):
    """Runs the choice among remedies named by letters. `outcome` stands in for a lowering."""

    def run(letters, outcome, lowerings=20, times=AS_FAST):
        search = Search(None, Limits(TOPICS, lowerings, 3600), lambda *_: None)
        search.before = lowered()

        def lowered_with(search, chosen, verify):
            search.lowerings += 1
            search.lowering_seconds.append(0.0)
            return Trial(tuple(chosen), outcome({remedy.name for remedy in chosen}), verify)

        def measured(search, calls, old, new):
            if old.lowered is None or new.lowered is None:
                return Measured(Sameness(False, "the output differs"))
            found = changes(old.lowered, new.lowered, times)
            return Measured(Sameness(True, "equal"), found, times)

        monkeypatch.setattr(choosing, "lowered_with", lowered_with)
        monkeypatch.setattr(choosing, "measured", measured)
        candidates = [Remedy(letter, "helps", "executorch.passes") for letter in letters]
        try:
            choosing.Choice(search, [], candidates).make()
        except (LimitReachedError, KeyboardInterrupt) as stop:
            search.note(repr(stop))
        return search

    return run


def together(names):
    return lowered(delegates=2 if {"A", "C"} <= names else 4)


def test_edits_that_help_only_together_are_kept_and_the_idle_one_is_not(choose):
    search = choose("ABC", together)
    assert search.fixes[0].facts.steps == ("A", "C")
    assert search.notes == ["Tried B and did not keep it: no gain beyond the noise."]
    assert search.lowerings == 5


def test_a_note_says_when_an_edit_could_not_be_timed(choose):
    search = choose("ABC", together, times=())
    assert search.notes == [
        "Tried B and did not keep it: no gain, though its time was not measured."
    ]


def test_an_edit_that_changes_the_results_is_dropped_and_the_others_stay(choose):
    search = choose("ABC", lambda names: None if "B" in names else together(names))
    assert search.fixes[0].facts.steps == ("A", "C")
    assert search.notes == ["B was dropped: the output differs."]


def test_a_small_cost_is_said_and_a_large_one_is_refused(choose):
    small = choose("A", lambda _: lowered(delegates=2, file=110_000))
    assert small.fixes[0].facts.message.startswith(
        "One pass takes the delegates from 4 to 2. "
        "The cost is that it takes the file from 100.0 kB to 110.0 kB."
    )
    assert choose("A", lambda _: lowered(arena=45_000, file=300_000)).fixes == []


def test_the_last_lowering_within_the_limit_confirms_the_best_so_far(choose):
    search = choose("ABC", together, lowerings=2)
    assert (search.fixes[0].facts.steps, search.lowerings) == (("A", "B", "C"), 2)
    assert "The search ended" not in search.fixes[0].facts.message
    assert search.notes[-1] == "LimitReachedError('lowering limit')"


def test_an_interrupt_leaves_the_best_so_far(choose):
    def interrupted(names):
        if len(names) < 3:
            raise KeyboardInterrupt
        return together(names)

    (tried,) = choose("ABC", interrupted).fixes
    assert tried.facts.message.endswith("before a verified lowering had confirmed this.")


@pytest.mark.parametrize("after", [lowered(delegates=0, outside=30), lowered(file=99_800)])
def test_less_delegation_and_a_few_bytes_are_no_gain(after):
    assert main_gain(changes(lowered(), after, ()), TOPICS) is None


def turns(*ratios):
    """On a machine whose speed drifts twofold, with 3% of noise in each run."""
    draw = random.Random(0)

    def turn(ratio):
        speed = draw.uniform(1, 2)
        return Turn(speed * draw.gauss(1, 0.03), speed * ratio * draw.gauss(1, 0.03))

    return Turns(tuple(tuple(turn(ratio) for _ in range(8)) for ratio in ratios))


def test_a_gain_in_time_counts_only_if_every_round_shows_it():
    assert timed(None, "forward", turns(0.9, 0.9, 0.9, 0.9)).is_beyond_noise
    assert not timed(None, "forward", turns(1, 1, 1, 1)).is_beyond_noise
    assert not timed(None, "forward", turns(0.8, 0.8, 0.8, 1)).is_beyond_noise


@pytest.mark.parametrize(
    ("error", "is_same", "phrase"),
    [
        (0.0, True, "are equal, bit for bit, in the runtime"),
        (1e-6, True, "differ by rounding alone"),
        (0.1, False, "the output of forward on the example differs by up to 0.1"),
    ],
)
def test_results_are_called_equal_only_bit_for_bit(error, is_same, phrase):
    call = Call(0, "forward", Inputs((), {}))
    found = sameness(
        [call], Ran({call: [torch.ones(4)]}, {call: [torch.ones(4) + error]}, True, {})
    )
    assert found.is_same == is_same
    assert phrase in found.phrase


def test_a_method_that_did_not_run_is_not_the_same():
    call = Call(0, "forward", Inputs((), {}))
    assert not sameness([call], Ran({}, {}, False, {})).is_same
    assert not sameness([call], Ran({call: [torch.ones(4)]}, {}, True, {})).is_same
