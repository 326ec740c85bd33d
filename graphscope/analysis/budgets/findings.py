"""Decides which of a file's errors and warnings fail it."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.differences.findings import LoneFinding, lone_findings, lone_findings_of
from graphscope.analysis.facts.modules import module_of, repeated, starred
from graphscope.analysis.reports.parts import grouped
from graphscope.analysis.rules import rank, rule_of
from graphscope.analysis.rules.keys import remains_of
from graphscope.model import Finding, Step


@dataclass(frozen=True, slots=True)
class Judged:
    finding: Finding
    position: int
    """Among all the findings of its file."""
    step: Step
    model: str | None
    module: str | None
    is_new: bool | None
    """None without a baseline that could have shown it."""

    @property
    def fails(self) -> bool:
        return self.finding.severity == "error" or self.is_new is True


def judged_findings(file: Analysis, alignment: Alignment | None) -> tuple[Judged, ...]:
    """The errors and the warnings, the gravest first."""
    is_new = _novelty(alignment) if alignment else {}
    judged = []
    for position, finding in enumerate(file.findings):
        if finding.severity != "note":
            step, model = file.steps[finding.step], file.model_of(finding.step)
            module = _module(finding, step)
            judged.append(Judged(finding, position, step, model, module, is_new.get(finding)))
    return tuple(sorted(judged, key=lambda one: rank(one.finding.rule, one.finding.severity)))


def _novelty(alignment: Alignment) -> dict[Finding, bool]:
    """Whether each finding of the file is new, as far as the baseline tells."""
    findings, baseline = alignment.b.findings, alignment.a
    if alignment.file_side == "A":
        return {}
    if alignment.file_side == "B":
        if alignment.b.recording.ptes and not baseline.recording.ptes:
            return {}
        # A file without passes has other keys and severities than its trace, but no other rules.
        known = {finding.rule for finding in baseline.findings}
        return {finding: finding.rule not in known for finding in findings}
    is_new = dict.fromkeys(findings, False)
    for lone in lone_findings(alignment):
        if lone.side == "B":
            is_new[lone.finding] = True
            if _was_not_looked_for(lone):
                del is_new[lone.finding]
    return is_new | dict.fromkeys(_partly_mended(alignment), False)


def _partly_mended(alignment: Alignment) -> Iterator[Finding]:
    for results in (*alignment.results, None):
        lones = lone_findings_of(alignment, results)
        gone, come = ([lone.finding for lone in lones if lone.side == side] for side in "AB")
        yield from remains_of(alignment.b, come, alignment.a, gone)


def _was_not_looked_for(lone: LoneFinding) -> bool:
    """Whether the baseline has the method, but lacks what the rule needs, such as `verify`."""
    rule = rule_of(lone.finding)
    return bool(lone.caveat and rule and rule.needs and not lone.has_lone_owner)


def _module(finding: Finding, step: Step) -> str | None:
    """That of its first node, which its message is about, with its repeats."""
    graphs = [graph for graph in (step.after, step.before) if graph is not None]
    modules = []
    for path in finding.nodes:
        places = (graph.locate(path) for graph in graphs)
        located = next((place for place in places if place is not None), None)
        if located and (module := module_of(*located)):
            modules.append(module)
    if not modules:
        return None
    first, *others = grouped(modules, starred)
    return f"{repeated(first)} and {len(others)} more" if others else repeated(first)
