"""Collects the value checks, so that each difference is reported once, on the innermost step."""

from collections import defaultdict
from dataclasses import replace
from itertools import takewhile

from graphscope.model import Check


class CheckResults:
    """Steps close innermost first, so the checks inside a step are the last ones added.

    It decides as each step ends, while both graphs can still run, and so cannot leave the search
    to `analysis/blame/`, which needs the whole recording.
    """

    def __init__(self) -> None:
        self._checks: dict[object, list[Check]] = defaultdict(list)
        """By method."""

    def explanation(self, step: int, method: object) -> Check | None:
        """The check inside `step` that accounts for a difference across it, if there is one."""
        # A step that could not be compared at all, and so names no node, explains nothing.
        inner = [
            check for check in self._inside(step, method) if check.nodes and not check.secondary
        ]
        order = ("differs", "not checked", "quantized")
        return next(
            (check for outcome in order for check in inner if check.outcome == outcome), None
        )

    def in_doubt(self, step: int, method: object) -> bool:
        """Whether some step inside `step` did not come out the same."""
        return any(check.outcome != "same" for check in self._inside(step, method))

    def add(self, check: Check, method: object) -> None:
        inside, settled = self._inside(check.step, method), set[str]()
        if check.outcome == "same":
            settled = {"differs", "not checked", "quantized"}
        elif check.secondary and (cause := self.explanation(check.step, method)):
            detail = cause.detail if cause.outcome == "not checked" else check.detail
            check = replace(check, outcome=cause.outcome, detail=detail)
        elif check.outcome == "not checked" and check.nodes:
            # The step is meant to change the values, and its parts are stages of that change.
            settled = {"differs"}
        elif check.outcome == "not checked":
            check = replace(check, secondary=any(c.outcome == "not checked" for c in inside))
        checks = self._checks[method]
        checks[len(checks) - len(inside) :] = [
            *(
                replace(each, secondary=True) if each.outcome in settled else each
                for each in inside
            ),
            check,
        ]

    def undo(self, first: int, method: object) -> None:
        """The steps from `first` on have together left the results as they were."""
        self._checks[method] = [
            replace(each, secondary=True) if each.step >= first else each
            for each in self._checks[method]
        ]

    def checks(self) -> list[Check]:
        return [check for checks in self._checks.values() for check in checks]

    def _inside(self, step: int, method: object) -> list[Check]:
        return list(takewhile(lambda check: check.step > step, reversed(self._checks[method])))[
            ::-1
        ]
