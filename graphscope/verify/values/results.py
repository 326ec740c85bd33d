"""Collects the value checks, so that each difference is reported once, on the innermost step."""

from collections import defaultdict
from dataclasses import replace

from graphscope.model import Check

_NOT_SAME = ("differs", "not checked", "quantized")
"""The gravest first."""


class CheckResults:
    """Steps close innermost first, so the checks inside a step are the last ones added.

    It decides during the recording, while both graphs can still run, and so cannot leave the search
    to `analysis/blame/`, which needs the whole recording.
    """

    def __init__(self) -> None:
        self._checks: dict[object, list[Check]] = defaultdict(list)
        """By method."""

    def explanation(self, step: int, method: object) -> Check | None:
        """The check inside `step` that accounts for a difference across it, if there is one."""
        inside = self._inside(step, method)
        for outcome in _NOT_SAME:
            for check in inside:
                # A step that could not be compared at all, and so names no node, explains nothing.
                if check.outcome == outcome and check.nodes and not check.secondary:
                    return check
        return None

    def in_doubt(self, step: int, method: object) -> bool:
        """Whether some step inside `step` did not come out the same."""
        return any(check.outcome != "same" for check in self._inside(step, method))

    def differs_from(self, step: int) -> bool:
        """Whether `step` or a later one changed the results of any method."""
        for method, checks in self._checks.items():
            if any(
                check.outcome == "differs" for check in checks[self._first_from(step, method) :]
            ):
                return True
        return False

    def add(self, check: Check, method: object) -> None:
        cause = self.explanation(check.step, method)
        if check.outcome == "same":
            self.make_secondary(check.step + 1, method, _NOT_SAME)
        elif cause is not None and _is_explained(check, cause):
            check = _repeating(check, cause)
        elif check.outcome == "not checked" and check.nodes:
            # The step is meant to change the values, and its parts are stages of that change.
            self.make_secondary(check.step + 1, method, ("differs",))
        elif check.outcome == "not checked":
            inside = self._inside(check.step, method)
            check = replace(
                check, secondary=any(inner.outcome == "not checked" for inner in inside)
            )
        self._checks[method].append(check)

    def make_secondary(
        self, first: int, method: object, outcomes: tuple[str, ...] = _NOT_SAME
    ) -> None:
        """Another check answers for those of the steps from `first` on that have these outcomes."""
        checks = self._checks[method]
        for index in range(self._first_from(first, method), len(checks)):
            if checks[index].outcome in outcomes:
                checks[index] = replace(checks[index], secondary=True)

    def checks(self) -> list[Check]:
        return [check for checks in self._checks.values() for check in checks]

    def _inside(self, step: int, method: object) -> list[Check]:
        return self._checks[method][self._first_from(step + 1, method) :]

    def _first_from(self, step: int, method: object) -> int:
        """Where the last checks begin, those that are on `step` or a later one."""
        checks = self._checks[method]
        index = len(checks)
        while index > 0 and checks[index - 1].step >= step:
            index -= 1
        return index


def _is_explained(check: Check, cause: Check) -> bool:
    """Quantization does not explain a difference that is still there without its rounding."""
    return check.secondary or (check.outcome == "differs" and cause.outcome != "quantized")


def _repeating(check: Check, cause: Check) -> Check:
    """A step around the one that made a difference has that one's outcome."""
    check = replace(check, outcome=cause.outcome, secondary=True)
    if cause.outcome != "not checked":
        return check
    return replace(check, detail=cause.detail, difference=cause.difference)
