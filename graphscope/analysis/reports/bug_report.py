"""A finding as Markdown for a bug tracker."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from graphscope.analysis.facts.finding_sources import source_lines
from graphscope.analysis.reports.markdown import fenced, literal
from graphscope.analysis.reports.text import graph_lines, unified
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, first_sentence
from graphscope.model import Failure, Finding
from graphscope.model.step import CRASHED
from graphscope.model.text import visible_lines

_MOST_LINES = 60
_MOST_NODES = 20
_SHRINK = """\
def lower(program):
    ...  # your lowering, from the exported program on

gs.shrink(program, lower).save("repro.py")"""


class Advice(NamedTuple):
    """What a report tells its reader to do."""

    of_the_rule: str | None
    shrink: bool


class _Listing:
    """Lines of code, and where each node is defined among them."""

    def __init__(self, language: str, lines: list[str], nodes: Iterable[str | None]) -> None:
        """`nodes` has an entry for each line."""
        self.lines = lines
        self._language = language
        self._positions: dict[str | None, int] = {}
        for position, node in enumerate(nodes):
            self._positions.setdefault(node, position)

    def first_line_on(self, nodes: Iterable[str]) -> int | None:
        positions = [self._positions[node] for node in nodes if node in self._positions]
        return min(positions, default=None)

    def excerpt(self, title: str, nodes: Iterable[str]) -> str:
        """A long listing is cut to the lines around the first of the nodes."""
        shown = self.lines
        if len(shown) > _MOST_LINES:
            start = (self.first_line_on(nodes) or 0) - _MOST_LINES // 4
            start = max(min(start, len(shown) - _MOST_LINES), 0)
            shown = shown[start : start + _MOST_LINES]
            title += f", {len(shown)} of {counted(len(self.lines), 'line')}"
        return f"{title}:\n\n" + fenced(self._language, "\n".join(shown))


class _StepEvidence:
    """What the reports of one step's findings share. Each part is written once, if at all."""

    def __init__(self, timeline: Timeline, index: int) -> None:
        self._timeline = timeline
        self._step = step = timeline.steps[index]
        self._graph = (step.before or step.after) if step.error else (step.after or step.before)

    def paragraphs(self, finding: Finding) -> Iterator[str]:
        error = self._step.error
        if error and error.type != CRASHED:
            yield "The traceback:\n\n" + fenced("text", _traceback(error))
        names = [path.rpartition("/")[2] for path in finding.nodes]
        diff_shows_it = bool(self._diff.lines)
        if diff_shows_it:
            yield self._diff.excerpt("What the step changed", names)
        if names and self._diff.first_line_on(names) is None:
            diff_shows_it = False
        if self._graph is None:
            yield "No graph was recorded for this step."
        elif error or not diff_shows_it:
            yield self._code.excerpt(self._graph_title(), finding.nodes)

    def _graph_title(self) -> str:
        if self._step.before is None:
            return "The graph"
        if self._graph is self._step.before:
            return "The graph that the step was given"
        return "The graph that the step left"

    @cached_property
    def _diff(self) -> _Listing:
        """Its nodes go by name. A step that was given no graph has changed none."""
        step = self._step
        lines = unified(self._timeline.diff(step.index)).splitlines() if step.before else []
        first_words = (re.search(r"\w+", line) for line in lines)
        return _Listing("diff", lines, (word[0] if word else None for word in first_words))

    @cached_property
    def _code(self) -> _Listing:
        """Its nodes go by path."""
        assert self._graph is not None
        lines = graph_lines(self._graph)
        return _Listing("text", [line.text for line in lines], (line.path for line in lines))


def bug_reports(timeline: Timeline, findings: Mapping[Finding, Advice]) -> dict[Finding, str]:
    """The reports of many findings, with each step's diff and graph written out once."""
    by_step: dict[int, list[Finding]] = {}
    for finding in findings:
        by_step.setdefault(finding.step, []).append(finding)
    reports = {}
    for index, its_findings in by_step.items():
        evidence = _StepEvidence(timeline, index)
        for finding in its_findings:
            reports[finding] = _report(timeline, finding, evidence, findings[finding])
    return reports


def _report(timeline: Timeline, finding: Finding, evidence: _StepEvidence, advice: Advice) -> str:
    sentence, rest = first_sentence(finding.message)
    paragraphs = [f"### {literal(sentence)}"]
    if rest:
        paragraphs.append(literal(rest))
    paragraphs += [_facts(timeline, finding), *evidence.paragraphs(finding)]
    if advice.of_the_rule:
        paragraphs.append(f"Advice: {literal(advice.of_the_rule)}")
    if advice.shrink:
        paragraphs += ["To cut the model down to a script:", fenced("python", _SHRINK)]
    return "\n\n".join(paragraphs) + "\n"


def _facts(timeline: Timeline, finding: Finding) -> str:
    versions = [f"{package} {version}" for package, version in timeline.recording.versions.items()]
    place = " > ".join(step.name for step in reversed(timeline.around(finding.step)))
    facts = {
        "Versions": ", ".join(versions) or "unknown",
        "Step": f"{finding.step}, {place}",
        "Rule": f"{finding.rule} ({finding.severity})",
    }
    if finding.nodes:
        facts["Nodes"] = ", ".join(finding.nodes[:_MOST_NODES])
    if lines := source_lines(timeline, finding):
        facts["Source"] = ", ".join(lines[:_MOST_NODES])
    return "\n".join(f"- {name}: {literal(value)}" for name, value in facts.items())


def _traceback(failure: Failure) -> str:
    """As Python prints it, the root cause first. A trace without sources has no calls."""
    own = str(failure)
    if failure.traceback:
        calls = visible_lines(failure.traceback.rstrip("\n"))
        own = f"Traceback (most recent call last):\n{calls}\n{own}"
    if failure.cause is None:
        return own
    return f"{_traceback(failure.cause)}\n\nThat led to:\n\n{own}"
