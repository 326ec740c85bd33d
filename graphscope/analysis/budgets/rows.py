"""One figure of one method, held to its budget and to the baseline's."""

from dataclasses import dataclass

from graphscope.analysis.budgets.gates import Gate
from graphscope.analysis.budgets.readings import Reading
from graphscope.analysis.facts.model_names import UNNAMED
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import dotted

BROKEN, WORSE, NOT_MEASURED = "budget broken", "worse", "not measured"
BETTER, OK, NOT_COMPARED = "better", "ok", "not compared"


@dataclass(frozen=True, slots=True)
class Row:
    gate: Gate
    facts: MethodFacts
    now: Reading
    before: Reading | None
    """None if there is no baseline, or if it lacks the method."""
    budget: float | None
    module: str | None = None
    """Behind the change; or else, for a broken budget, behind most of the figure."""
    step: str | None = None

    @property
    def model(self) -> str | None:
        return self.facts.owner.model

    @property
    def method(self) -> str | None:
        """None for a figure that several methods share."""
        owner = self.facts.owner
        is_shared = self.gate.is_of_program and len(owner.result.methods) > 1
        return None if is_shared else owner.method

    @property
    def owner(self) -> str:
        return dotted(self.model, self.method) or UNNAMED

    @property
    def baseline(self) -> float | None:
        return self.before.value if self.before and not self.before.is_partial else None

    @property
    def is_compared(self) -> bool:
        return self.now.value is not None and self.baseline is not None

    @property
    def is_worse(self) -> bool:
        return self._is_behind(self.now.value, self.baseline)

    @property
    def is_better(self) -> bool:
        return not self.now.is_partial and self._is_behind(self.baseline, self.now.value)

    @property
    def result(self) -> str:
        value = self.now.value
        if value is not None and self.budget is not None and self.gate.breaks(value, self.budget):
            return BROKEN
        if self.is_worse:
            return WORSE
        if value is None or self.now.is_partial:
            return NOT_MEASURED if self.budget is not None or self._is_lost else NOT_COMPARED
        if self.budget is not None and self.now.lacks_inputs:
            return NOT_MEASURED
        if self.is_better:
            return BETTER
        return OK if self.budget is not None or self.is_compared else NOT_COMPARED

    @property
    def fails(self) -> bool:
        return self.result in (BROKEN, WORSE)

    @property
    def _is_lost(self) -> bool:
        """Whether the baseline's figure should have been measured again."""
        if self.before is None or self.before.value is None:
            return False
        stays_float = self.before.is_of_float and self.now.is_of_float
        return not (self.now.is_out_of_reach or stays_float)

    def _is_behind(self, value: float | None, other: float | None) -> bool:
        return value is not None and other is not None and self.gate.is_worse(value, other)


def method_name(facts: MethodFacts) -> str:
    return dotted(facts.owner.model, facts.owner.method)
