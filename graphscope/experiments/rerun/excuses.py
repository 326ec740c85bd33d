"""Sets right the findings of a rerun, which sees a pass without the steps that came after it."""

from dataclasses import dataclass, replace

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.rules import alone
from graphscope.analysis.rules.pass_raised import PASS_RAISED
from graphscope.analysis.rules.values_changed import VALUES_CHANGED
from graphscope.analysis.timeline import Timeline
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.rerun import rerun
from graphscope.model import Finding, Recording

_HARMLESS = "The recorded pass does the same, and in the whole lowering that was not its fault."
_UNSEEN = (
    "A rerun cannot tell whether the recorded {rule} is mended, since that shows only in later "
    "steps. Lower the model again to see."
)
_ALWAYS_SEEN = frozenset({PASS_RAISED.name, VALUES_CHANGED.name})


@dataclass(frozen=True, slots=True)
class Excuses:
    """Names of rules."""

    harmless: frozenset[str]
    """The recorded pass breaks them alone, but a later one mends that, or a backend allows it."""
    unseen: frozenset[str]
    """It was blamed for them, but does not break them alone."""
    needs_program: bool = False
    """It breaks some only if a program is built around its graph."""


def excuses_of(analysis: Analysis, index: int, kept: KeptStep) -> Excuses:
    """It goes by what was recorded, since the pass's code may have been edited since."""
    step = analysis.steps[index]
    inside = (found for found in analysis.findings if step in analysis.around(found.step))
    blamed = alone.rules_of(found for found in inside if not found.own_rule)
    if step.kind != "pass":
        return Excuses(kept.failed_checks - blamed, frozenset())
    timeline = alone.timeline_of(step, analysis.recording.lineage)
    broken = kept.failed_checks | alone.broken_rules(timeline)
    unseen = frozenset(blamed - broken - _ALWAYS_SEEN)
    call = kept.call
    if not unseen or call.program is None or call.function is None:
        return Excuses(broken - blamed, unseen)
    built = rerun(call, verify=False, as_program=True).recording
    shown = unseen & alone.broken_rules(Timeline(built))
    return Excuses(broken - blamed, unseen - shown, needs_program=bool(shown))


def with_excuses(recording: Recording, excuses: Excuses) -> Recording:
    if not (excuses.harmless or excuses.unseen) or not recording.steps:
        return recording
    summary = Analysis(recording).with_summary().summary
    assert summary is not None
    findings = [_excused(finding, excuses) for finding in summary.findings]
    for rule in sorted(excuses.unseen - alone.rules_of(findings)):
        findings.append(Finding(rule, "note", 0, (), _UNSEEN.format(rule=rule)))
    findings.sort(key=lambda finding: finding.step)
    return replace(recording, summary=replace(summary, findings=tuple(findings)))


def _excused(finding: Finding, excuses: Excuses) -> Finding:
    if finding.rule not in excuses.harmless or finding.severity == "note":
        return finding
    return replace(finding, severity="note", message=f"{finding.message} {_HARMLESS}", advice=None)
