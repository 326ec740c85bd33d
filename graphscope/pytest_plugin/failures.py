"""Keeps a failed test's trace and page, and puts its findings into pytest's report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pytest

from graphscope.analysis.rules import rank
from graphscope.analysis.wording import counted, listed
from graphscope.api.findings import Finding
from graphscope.api.trace import Trace
from graphscope.model import SEVERITIES
from graphscope.model.text import visible
from graphscope.pytest_plugin.files import Files

_TITLE = "graphscope"
_MOST_FINDINGS = 20
_MOST_GAPS = 5


def finding_lines(trace: Trace, findings: Sequence[Finding]) -> Iterator[str]:
    """The gravest first, and then what may have hidden others."""
    by_rank = sorted(findings, key=lambda finding: rank(finding.rule, finding.severity))
    for finding in by_rank[:_MOST_FINDINGS]:
        yield heading(finding)
        yield f"  {finding.message}"
        if finding.sources:
            yield f"  In {listed(finding.sources)}."
        if finding.advice is not None:
            yield f"  {finding.advice}"
    if len(findings) > _MOST_FINDINGS:
        yield f"and {counted(len(findings) - _MOST_FINDINGS, 'more finding')}, on the page"
    severities = (finding.severity for finding in findings)
    yield f"{by_severity(severities) or 'no findings'} in {counted(len(trace.steps), 'step')}"
    for gap in trace.gaps[:_MOST_GAPS]:
        yield f"gap: {gap}"
    if len(trace.gaps) > _MOST_GAPS:
        yield f"and {counted(len(trace.gaps) - _MOST_GAPS, 'more gap')}, on the page"


def heading(finding: Finding) -> str:
    return f"{finding.severity}: {finding.rule} at step {finding.step.index}, {finding.step.name}"


def by_severity(severities: Iterable[str]) -> str:
    """`1 error, 2 notes`."""
    tally = Counter(severities)
    return ", ".join(
        counted(tally[severity], severity) for severity in SEVERITIES if tally[severity]
    )


def keep(trace: Trace, files: Files) -> list[str]:
    """Writes both files. Gives a line for each, with its path or with why it is missing."""
    lines = []
    for name, path, write in (
        ("trace", files.trace, trace.save),
        ("page", files.page, trace.to_html),
    ):
        try:
            write(path)
        except Exception as error:  # noqa: BLE001 - the findings are still worth showing
            lines.append(f"no {name}: {error}")
        else:
            lines.append(f"{name}: {path}")
    return lines


def add_to_report(report: pytest.TestReport, lines: Iterable[str]) -> None:
    """As a part of the traceback, it reaches JUnit's XML, and `--show-capture` cannot hide it."""
    text = "\n".join(map(visible, lines))
    add_section = getattr(report.longrepr, "addsection", None)
    if add_section is not None:
        add_section(_TITLE, text)
    else:
        report.sections.append((_TITLE, text))
