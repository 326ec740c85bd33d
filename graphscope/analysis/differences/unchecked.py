"""Says why one side of a comparison could not have shown a finding that the other side has."""

from collections.abc import Sequence

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import ResultPair
from graphscope.analysis.rules import rule_of
from graphscope.model import Finding, Recording, Step


class OtherSide:
    """The side that lacks a finding, with its outermost steps on that finding's model."""

    def __init__(
        self, alignment: Alignment, name: str, results: ResultPair | None, stages: Sequence[Step]
    ) -> None:
        self._alignment = alignment
        self._name = name
        self._stages = stages
        self._recording = alignment.side(name).recording
        self._own_result = results and (results.b if name == "A" else results.a)
        self._result = results and (results.a if name == "A" else results.b)

    def why_unchecked(self, finding: Finding) -> str:
        """Empty if it could have shown the finding."""
        if not self._stages:
            return f"{self._name} did not lower this model."
        if self.lacks_owner(finding):
            return f"{self._name} did not lower this method."
        position = self._position_of(finding)
        rule = rule_of(finding)
        step = self._step_at(position)
        if step is None and self._stopped_before(position):
            return f"{self._name} stopped before this step."
        if rule is None:
            return ""
        if step is not None and step.error is not None and not rule.reports_exceptions:
            return f"This step raised in {self._name}."
        if "to_executorch" in rule.needs and not (self._result and self._result.pte):
            return f"{self._name} made no .pte of this model."
        if "verify" in rule.needs and not self._has_checked(step):
            return f"The values of {self._name} were not checked."
        return ""

    def lacks_owner(self, finding: Finding) -> bool:
        """Whether it did not lower the finding's model, or its method."""
        method = self._alignment.analysis.steps[self._position_of(finding)].method
        return not self._stages or (method is not None and self._lacks_method(method))

    def _position_of(self, finding: Finding) -> int:
        return self._alignment.positions["B" if self._name == "A" else "A"][finding.step]

    def _step_at(self, position: int) -> Step | None:
        pair = self._alignment.pairs[position]
        return pair.a if self._name == "A" else pair.b

    def _lacks_method(self, method: str) -> bool:
        own, other = self._own_result, self._result
        if own is None or other is None or len(own.methods) == len(other.methods) == 1:
            return False
        return method in own.methods and method not in other.methods

    def _stopped_before(self, position: int) -> bool:
        """A side that merely lacks a pass has not stopped, even if that pass was the last."""
        last = self._stages[-1]
        side = self._alignment.side(self._name)
        while last.error is not None and (inner := side.children(last.index)):
            last = inner[-1]
        if self._alignment.positions[self._name][last.index] > position:
            return False
        if self._stages[-1].error is not None:
            return True
        stage = self._alignment.analysis.around(position)[-1]
        if self._step_at(stage.index) is not None:
            return False
        return stage.kind != "pass" or _ended_early(self._recording)

    def _has_checked(self, step: Step | None) -> bool:
        checks = self._recording.checks
        own = [check for check in checks if step is not None and check.step == step.index]
        if any(check.outcome == "not checked" and not check.secondary for check in own):
            return any(check.outcome != "not checked" for check in own if check.kind != "types")
        return bool(own) if _ended_early(self._recording) else bool(checks)


def _ended_early(recording: Recording) -> bool:
    return recording.interrupted or recording.crashed or recording.incomplete
