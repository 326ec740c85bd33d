"""Tries a method's calls in their order, and leaves out those that prove nothing."""

from dataclasses import replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from graphscope.verify.calls.calls import Calls, RuledOut
from graphscope.verify.calls.choice import overflows
from graphscope.verify.calls.form import SECOND_CALL
from graphscope.verify.calls.given import Given
from graphscope.verify.calls.sizes import Guard
from graphscope.verify.eager.model import EagerModel
from graphscope.verify.eager.trials import Trial, try_row

_ASSERTION = Guard("an assertion in its graph")


class Rows:
    def __init__(self, model: EagerModel, first: RunResult, calls: Calls, given: Given) -> None:
        """`first` is the export's run on the example. `given` is told what is left out."""
        self.calls = calls
        self.trials: dict[Inputs, Trial] = {}
        self.asserted: list[RuledOut] = []
        """The calls that the model takes, and an assertion in the graph does not."""
        self._model = model
        self._first = first
        self._given = given
        self._second_calls: list[Inputs] = []
        """A model may keep state in Python, so it gets one of these if its graph keeps none."""
        if not calls.has_state:
            repeated = replace(calls.example, name=SECOND_CALL)
            self._second_calls = [*calls.form.second_calls(calls.repeats), repeated]

    @property
    def rows(self) -> list[list[Inputs]]:
        calls = self.calls
        ruled_out = [each.inputs for each in calls.ruled_out]
        if calls.has_state:
            return calls.rows + [[call] for call in ruled_out]
        return [[calls.example, *self._second_calls[:1], *calls.others, *ruled_out]]

    def make(self) -> None:
        """Until each call that is left has a trial, or the model has refused the example.

        When a call is left out of a row, those after it start from another state and are made anew.
        """
        while untried := [row for row in self.rows if not self.trials.keys() >= set(row)]:
            for trial in try_row(self._model, self._first, untried[0]):
                self.trials[trial.inputs] = trial
            if self._is_refused(self.calls.example):
                return
            self._leave_out_refused()
            if self._second_calls and not self._is_valid(self._second_calls[0]):
                del self._second_calls[0]

    def _leave_out_refused(self) -> None:
        refused = []
        for trial in (self.trials[call] for call in self.calls.others if call in self.trials):
            call = trial.inputs
            if isinstance(trial.eager, UnrunnableError):
                self._given.note_refused(call, trial.eager.reason)
                refused.append(call)
            elif trial.fails_a_guard:
                self._given.note_refused(call, f"it fails {_ASSERTION.text}")
                refused.append(call)
                if call.previous is None:
                    self.asserted.append(RuledOut(call, _ASSERTION))
        ruled_out = (each for each in self.calls.ruled_out if not self._is_refused(each.inputs))
        self.calls = replace(self.calls.without(refused), ruled_out=tuple(ruled_out))

    def _is_refused(self, call: Inputs) -> bool:
        return call in self.trials and isinstance(self.trials[call].eager, UnrunnableError)

    def _is_valid(self, made_up: Inputs) -> bool:
        trial = self.trials[made_up]
        if isinstance(trial.eager, UnrunnableError) or trial.fails_a_guard:
            return False
        return not overflows(trial.eager, self._first)
