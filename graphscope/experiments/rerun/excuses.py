"""Finds the rules that a kept pass breaks alone, although its lowering is none the worse."""

from dataclasses import replace

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.rules import alone
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.model import Recording


def harmless_rules(analysis: Analysis, index: int, kept: KeptStep) -> frozenset[str]:
    """It goes by what was recorded, since the pass's code may have been edited since."""
    step = analysis.steps[index]
    broken = set(kept.failed_checks)
    if step.kind == "pass":
        broken |= alone.broken_rules(alone.timeline_of(step, analysis.recording.lineage))
    its_own = (found for found in analysis.findings if step in analysis.around(found.step))
    return frozenset(broken - alone.rules_of(its_own))


def with_excuses(recording: Recording, harmless: frozenset[str]) -> Recording:
    """A rerun, in which the findings of those rules are notes."""
    if not harmless:
        return recording
    summary = Analysis(recording).with_summary().summary
    assert summary is not None
    findings = alone.excused(summary.findings, harmless)
    return replace(recording, summary=replace(summary, findings=findings))
