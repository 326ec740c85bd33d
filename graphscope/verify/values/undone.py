"""Follows a step's fault while later steps hide it and bring it back, so that it is blamed once.

A write to a buffer from a view is such a fault: it vanishes for as long as views are copies.
"""

from dataclasses import replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.run import RunResult
from graphscope.model import Check
from graphscope.verify.rounding.closeness import differences, tolerances
from graphscope.verify.runtime.reference import Undone
from graphscope.verify.values.state import State


class UndoneFaults:
    def __init__(self) -> None:
        self._repairs: set[tuple[int, str | None]] = set()
        self._returns: dict[tuple[int, str | None], int] = {}
        """By the step and method at which a fault came back, the step that first made it."""

    def note(self, check: Check, old: State, new: State) -> None:
        """`check` says that the step from `old` to `new` changed the results."""
        method = new.method
        if method.reference is None or method.boundary is not None:
            return
        try:
            before, after = old.result(), new.result()
        except UnrunnableError:
            return
        known = method.reference.undone
        if known and _agree(known.wrong, before) and _agree(known.right, after):
            self._repairs.add((check.step, check.method))
            known = replace(known, hidden=True)
        elif known and known.hidden and _agree(known.wrong, after):
            self._returns[check.step, check.method] = known.step
            known = replace(known, hidden=False)
        else:
            known = Undone(check.step, before, after)
        method.reference = replace(method.reference, undone=known)

    def settled(self, checks: list[Check]) -> list[Check]:
        """Neither a repair nor a return is a fault of its own. The step that made it answers."""
        makers = set()
        for check in checks:
            if (check.step, check.method) in self._returns and not check.secondary:
                makers.add(self._returns[check.step, check.method])
        settled = []
        for check in checks:
            key = check.step, check.method
            if check.outcome == "differs" and (key in self._repairs or key in self._returns):
                check = replace(check, secondary=True)
            elif check.outcome == "differs" and check.step in makers:
                check = replace(check, secondary=False)
            settled.append(check)
        return settled


def _agree(first: RunResult, second: RunResult) -> bool:
    if first.inputs is not second.inputs or len(first.outputs) != len(second.outputs):
        return False
    return all(each.close for each in differences(first, second, tolerances(first)))
