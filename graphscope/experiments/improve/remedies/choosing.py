"""Chooses the remedies that earn their place, in few lowerings.

It begins with all of them and leaves one out at a time, so it finds those that help only together.
"""

from collections.abc import Sequence

from graphscope.analysis.facts.fixes import Stop
from graphscope.experiments.improve.calls import Call
from graphscope.experiments.improve.remedies.changes import main_gain
from graphscope.experiments.improve.remedies.message import tried_of
from graphscope.experiments.improve.remedies.table import Remedy
from graphscope.experiments.improve.remedies.trials import (
    Measured,
    Trial,
    lowered_with,
    measured,
    names_of,
)
from graphscope.experiments.improve.search import LimitReachedError, Search, Tried


class Choice:
    def __init__(self, search: Search, calls: Sequence[Call], candidates: Sequence[Remedy]) -> None:
        self._search = search
        self._calls = calls
        self._candidates = candidates
        self._before = self._current = Trial((), search.before, is_verified=True)
        self._measured: Measured | None = None
        """`_current` against `_before`, where that is known."""
        self._offered: Tried | None = None

    def make(self) -> None:
        """Gives the search a Fix, or notes that say why there is none."""
        try:
            self._take_the_sound_ones()
            self._leave_out_the_useless()
        except LimitReachedError:
            if self._current.chosen:
                names = names_of(self._current.chosen)
                self._search.note(f"The search ended before it had seen if each helps: {names}.")
                self._confirm()
            raise
        self._confirm()

    def _take_the_sound_ones(self) -> None:
        if self._take(self._candidates) or len(self._candidates) == 1:
            return
        for remedy in self._candidates:
            self._take([remedy])

    def _take(self, added: Sequence[Remedy]) -> bool:
        # Nothing is left to choose after the only candidate, or after the last lowering.
        is_last = len(self._candidates) == 1 or self._search.lowerings_left == 1
        if self._current.chosen:
            self._keep_a_lowering_to_confirm()
        trial = lowered_with(self._search, [*self._current.chosen, *added], verify=is_last)
        found = measured(self._search, self._calls, self._before, trial)
        if found.results.is_same:
            self._current, self._measured = trial, found
            self._offer()
        elif len(added) == 1:
            self._search.note(f"{names_of(added)} was dropped: {found.results.phrase}.")
        return found.results.is_same

    def _leave_out_the_useless(self) -> None:
        """ExecuTorch's own transforms seldom help, so they are first left out as one."""
        shipped = [remedy for remedy in self._current.chosen if remedy.is_shipped]
        if 1 < len(shipped) < len(self._current.chosen):
            self._leave_out(shipped)
        for remedy in reversed(self._current.chosen):
            if len(self._current.chosen) > 1:
                self._leave_out([remedy])

    def _leave_out(self, some: Sequence[Remedy]) -> None:
        self._keep_a_lowering_to_confirm()
        rest = [remedy for remedy in self._current.chosen if remedy not in some]
        without = lowered_with(self._search, rest, verify=False)
        found = measured(self._search, self._calls, without, self._current)
        if found.results.is_same and main_gain(found.changes, self._search.limits.topics) is None:
            self._current, self._measured = without, None
            self._note_no_gain(some, found)

    def _keep_a_lowering_to_confirm(self) -> None:
        stop: Stop | None = None
        if self._search.lowerings_left <= 1:
            stop = "lowering limit"
        elif self._search.seconds_left < 2 * self._search.lowering_seconds[-1]:
            stop = "time limit"
        if stop is not None:
            raise LimitReachedError(stop)

    def _confirm(self) -> None:
        """Only a choice that gains is lowered once more, verified. So its time is taken twice."""
        if not self._current.chosen:
            return
        if self._measured is None:
            self._measured = measured(self._search, self._calls, self._before, self._current)
        if not self._offer():
            self._note_why_not(self._measured)
            return
        assert self._offered is not None
        if not self._current.is_verified:
            self._current = lowered_with(self._search, self._current.chosen, verify=True)
        elif self._offered.facts.topic != "time":
            return
        self._measured = measured(self._search, self._calls, self._before, self._current)
        if not self._offer():
            self._note_why_not(self._measured)

    def _offer(self) -> bool:
        """The search's best so far becomes the current choice, or nothing if that is no gain."""
        assert self._measured is not None
        if self._offered is not None:
            self._search.withdraw(self._offered)
        self._offered = tried_of(self._current, self._measured, self._search.limits.topics)
        if self._offered is not None:
            self._search.found(self._offered)
        return self._offered is not None

    def _note_why_not(self, found: Measured) -> None:
        if found.results.is_same:
            self._note_no_gain(self._current.chosen, found)
        else:
            self._search.note(f"Dropped {names_of(self._current.chosen)}: {found.results.phrase}.")

    def _note_no_gain(self, some: Sequence[Remedy], found: Measured) -> None:
        losses = [str(change) for change in found.changes if not change.is_gain]
        if losses:
            why = f"that took {' and '.join(losses)}"
        elif found.times:
            why = "no gain beyond the noise"
        else:
            why = "no gain, though its time was not measured"
        self._search.note(f"Tried {names_of(some)} and did not keep it: {why}.")
