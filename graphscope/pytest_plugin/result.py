"""What the process that ran a test tells the one that sums up the run."""

from dataclasses import asdict, dataclass, field

import pytest

_ATTRIBUTE = "graphscope"


@dataclass(slots=True)
class Result:
    """It travels on a report, which xdist can send only if it is plain data."""

    passed: bool = False
    recorded: bool = False
    """Whether the test, or a fixture that it shares, ran a step."""
    kept: bool = False
    severities: list[str] = field(default_factory=list)
    """Of each finding of a test that passed."""
    headings: list[str] = field(default_factory=list)
    """Of those that are errors or warnings."""
    problems: list[str] = field(default_factory=list)
    """Why the test was not recorded, or not checked whole."""
    unshown: list[str] = field(default_factory=list)
    """The lines about a failure that no report could hold."""

    def attach_to(self, report: pytest.TestReport) -> None:
        setattr(report, _ATTRIBUTE, asdict(self))


def result_of(report: pytest.TestReport) -> Result | None:
    fields = getattr(report, _ATTRIBUTE, None)
    return None if fields is None else Result(**fields)
