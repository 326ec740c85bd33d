"""Collects the value checks, so that each difference is reported once, on the innermost step."""

from dataclasses import dataclass, replace

from graphscope.model import Check


@dataclass(slots=True)
class _Entry:
    check: Check
    track: object


class Ledger:
    """Steps close innermost first, so the checks inside a step are the last ones added."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def explanation(self, step: int, track: object) -> Check | None:
        """The check inside `step` that accounts for a difference across it, if there is one."""
        inner = [entry.check for entry in self._inside(step, track) if not entry.check.secondary]
        for outcome in ("differs", "not checked", "quantized"):
            # A step that could not be compared at all, and so names no node, explains nothing.
            if found := [check for check in inner if check.outcome == outcome and check.nodes]:
                return found[-1]
        return None

    def in_doubt(self, step: int, track: object) -> bool:
        """Whether some step inside `step` did not come out the same."""
        return any(entry.check.outcome != "same" for entry in self._inside(step, track))

    def add(self, check: Check, track: object) -> None:
        inside = self._inside(check.step, track)
        if check.outcome == "same":
            for entry in inside:
                if entry.check.outcome != "same":
                    entry.check = replace(entry.check, secondary=True)
        elif check.secondary and (cause := self.explanation(check.step, track)):
            detail = cause.detail if cause.outcome == "not checked" else check.detail
            check = replace(check, outcome=cause.outcome, detail=detail)
        elif check.outcome == "not checked" and check.nodes:
            # The step is meant to change the values, and its parts are stages of that change.
            for entry in inside:
                if entry.check.outcome == "differs":
                    entry.check = replace(entry.check, secondary=True)
        elif check.outcome == "not checked":
            repeats = any(entry.check.outcome == "not checked" for entry in inside)
            check = replace(check, secondary=repeats)
        self._entries.append(_Entry(check, track))

    def checks(self) -> list[Check]:
        entries, self._entries = self._entries, []
        return [entry.check for entry in entries]

    def _inside(self, step: int, track: object) -> list[_Entry]:
        found = []
        for entry in reversed(self._entries):
            if entry.check.step < step:
                break
            if entry.track is track and entry.check.step > step:
                found.append(entry)
        return found
