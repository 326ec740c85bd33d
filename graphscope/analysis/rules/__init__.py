"""The table of rules, and the findings that they give for a recording."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from graphscope.analysis.rules.pass_raised import pass_raised
from graphscope.model import Finding

if TYPE_CHECKING:
    from graphscope.analysis.timeline import Timeline

Rule: TypeAlias = Callable[["Timeline"], Iterable[Finding]]

RULES: dict[str, Rule] = {
    "pass-raised": pass_raised,
}


def findings(timeline: Timeline) -> tuple[Finding, ...]:
    """What every rule finds, in step order."""
    found = [finding for rule in RULES.values() for finding in rule(timeline)]
    return tuple(sorted(found, key=lambda finding: finding.step))


def culprit(timeline: Timeline, findings: Sequence[Finding]) -> str | None:
    """What to add to the exception that ended a recording, if anything is known."""
    raised = [finding for finding in findings if finding.rule == "pass-raised"]
    return f"graphscope: {raised[-1].message}" if raised else None
