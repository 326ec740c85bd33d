"""Finds the errors and warnings that only one side of a comparison has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.facts.delegation import keeps_no_passes
from graphscope.analysis.rules import rank, rule_named
from graphscope.analysis.rules.keys import finding_keys
from graphscope.model import Finding


@dataclass(frozen=True, slots=True)
class LoneFinding:
    side: str
    finding: Finding
    model: str | None
    """None unless its side has several."""
    caveat: str
    """Why the other side could not have shown it, if it could not."""

    @property
    def message(self) -> str:
        where = (
            f"Only in {self.side}" if self.model is None else f"Only in {self.side}, {self.model}"
        )
        return f"{where}: {self.finding.message} {self.caveat}".strip()


def lone_findings(alignment: Alignment) -> list[LoneFinding]:
    """The gravest first. A file without passes is not judged against a recording."""
    a, b = alignment.a, alignment.b
    if keeps_no_passes(a) != keeps_no_passes(b):
        return []
    found = [*_only_in("B", b, "A", a), *_only_in("A", a, "B", b)]
    return sorted(found, key=lambda lone: rank(lone.finding.rule, lone.finding.severity))


def _only_in(side: str, own: Analysis, other_side: str, other: Analysis) -> Iterator[LoneFinding]:
    keys_there = Counter(finding_keys(other, other.findings))
    messages_there = Counter(finding.message for finding in other.findings)
    is_verified = any(check.kind == "values" for check in other.recording.checks)
    for finding, key in zip(own.findings, finding_keys(own, own.findings), strict=True):
        # Its key changes with the dtype of its nodes, and its message with their names.
        if keys_there[key] > 0 or messages_there[finding.message] > 0:
            keys_there[key] -= 1
            messages_there[finding.message] -= 1
        elif finding.severity != "note":
            rule = rule_named(finding.rule)
            caveat = ""
            if rule and "verify" in rule.needs and not is_verified:
                caveat = f"The values of {other_side} were not checked."
            yield LoneFinding(side, finding, own.model_of(finding.step), caveat)
