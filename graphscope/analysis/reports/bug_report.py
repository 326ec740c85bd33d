"""A finding as Markdown for a bug tracker."""

import re
from collections.abc import Iterable

from graphscope.analysis.reports.markdown import literal
from graphscope.analysis.reports.text import unified
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, first_sentence
from graphscope.model import Finding

_MOST_LINES = 60
_MOST_NODES = 20
_SHRINK = """\
def lower(program):
    ...  # your lowering, from the exported program on

gs.shrink(program, lower).save("repro.py")"""


class _StepDiff:
    """A step's diff as lines of text, which all the findings of that step share."""

    def __init__(self, timeline: Timeline, index: int) -> None:
        self.lines = unified(timeline.diff(index)).splitlines()
        self._line_of_name: dict[str, int] = {}
        for position, line in enumerate(self.lines):
            first_word = re.search(r"\w+", line)
            if first_word is not None:
                self._line_of_name.setdefault(first_word.group(), position)

    def first_line_on(self, finding: Finding) -> int:
        """The position of the first line that defines one of the finding's nodes, or else 0."""
        names = [path.rpartition("/")[2] for path in finding.nodes]
        positions = [self._line_of_name[name] for name in names if name in self._line_of_name]
        return min(positions, default=0)


def bug_report(timeline: Timeline, finding: Finding) -> str:
    return _report(timeline, finding, _StepDiff(timeline, finding.step))


def bug_reports(timeline: Timeline, findings: Iterable[Finding]) -> dict[Finding, str]:
    """The reports of many findings, with each step's diff written out once."""
    by_step: dict[int, list[Finding]] = {}
    for finding in findings:
        by_step.setdefault(finding.step, []).append(finding)
    reports = {}
    for index, its_findings in by_step.items():
        step_diff = _StepDiff(timeline, index)
        for finding in its_findings:
            reports[finding] = _report(timeline, finding, step_diff)
    return reports


def _report(timeline: Timeline, finding: Finding, step_diff: _StepDiff) -> str:
    sentence, rest = first_sentence(finding.message)
    paragraphs = [f"### {literal(sentence)}"]
    if rest:
        paragraphs.append(literal(rest))
    paragraphs += [
        _facts(timeline, finding),
        _changes(step_diff, finding),
        "To cut the model down to a script that shows this:",
        _fenced("python", _SHRINK),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _facts(timeline: Timeline, finding: Finding) -> str:
    versions = [f"{package} {version}" for package, version in timeline.recording.versions.items()]
    place = " > ".join(step.name for step in reversed(timeline.around(finding.step)))
    facts = {
        "Versions": ", ".join(versions) or "unknown",
        "Step": f"{finding.step}, {place}",
        "Rule": f"{finding.rule} ({finding.severity})",
        "Nodes": ", ".join(finding.nodes[:_MOST_NODES]) or "none",
    }
    return "\n".join(f"- {name}: {literal(value)}" for name, value in facts.items())


def _changes(step_diff: _StepDiff, finding: Finding) -> str:
    """The step's diff. A long one is cut to the lines around the finding's first node."""
    lines = step_diff.lines
    if not lines:
        return "The step changed no node."
    title = "What the step changed"
    shown = lines
    if len(lines) > _MOST_LINES:
        start = max(step_diff.first_line_on(finding) - _MOST_LINES // 4, 0)
        shown = lines[start : start + _MOST_LINES]
        title += f", {len(shown)} of {counted(len(lines), 'line')}"
    return f"{title}:\n\n" + _fenced("diff", "\n".join(shown))


def _fenced(language: str, text: str) -> str:
    """The fence is longer than any run of backticks in the text, which so cannot end it."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text}\n{fence}"
