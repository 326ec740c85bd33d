"""The list of rules, and the findings that they give for a recording."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from graphscope.analysis.rules.capped_size import CAPPED_SIZE
from graphscope.analysis.rules.causes import with_cause
from graphscope.analysis.rules.crashed import CRASHED
from graphscope.analysis.rules.dim_order import DIM_ORDER
from graphscope.analysis.rules.discarded_result import DISCARDED_RESULT
from graphscope.analysis.rules.duplicate_constant import DUPLICATE_CONSTANT
from graphscope.analysis.rules.empty_buffer import EMPTY_BUFFER
from graphscope.analysis.rules.export_failed import EXPORT_FAILED
from graphscope.analysis.rules.frozen_randomness import FROZEN_RANDOMNESS
from graphscope.analysis.rules.io_changed import IO_CHANGED
from graphscope.analysis.rules.lost_guard import LOST_GUARD
from graphscope.analysis.rules.lost_mutation import LOST_MUTATION
from graphscope.analysis.rules.memory_overlap import MEMORY_OVERLAP
from graphscope.analysis.rules.no_kernel import NO_KERNEL
from graphscope.analysis.rules.not_delegated import NOT_DELEGATED
from graphscope.analysis.rules.own_rule import OwnRule, own_findings
from graphscope.analysis.rules.partition_cycle import PARTITION_CYCLE
from graphscope.analysis.rules.pass_raised import PASS_RAISED
from graphscope.analysis.rules.quant_loss import QUANT_LOSS
from graphscope.analysis.rules.quant_mismatch import QUANT_MISMATCH
from graphscope.analysis.rules.rule import UNTRIED, Rule
from graphscope.analysis.rules.signature_mismatch import SIGNATURE_MISMATCH
from graphscope.analysis.rules.stale_tag import STALE_TAG
from graphscope.analysis.rules.stale_val import STALE_VAL
from graphscope.analysis.rules.stored_twice import STORED_TWICE
from graphscope.analysis.rules.uncalibrated import UNCALIBRATED
from graphscope.analysis.rules.values_changed import VALUES_CHANGED
from graphscope.analysis.timeline import Timeline
from graphscope.model import SEVERITIES, Finding
from graphscope.model.text import visible
from graphscope.plugins.guard import PackageError, code_of

RULES = (
    PASS_RAISED,
    EXPORT_FAILED,
    STALE_TAG,
    DUPLICATE_CONSTANT,
    NOT_DELEGATED,
    PARTITION_CYCLE,
    SIGNATURE_MISMATCH,
    IO_CHANGED,
    STALE_VAL,
    LOST_MUTATION,
    FROZEN_RANDOMNESS,
    QUANT_MISMATCH,
    VALUES_CHANGED,
    UNCALIBRATED,
    QUANT_LOSS,
    STORED_TWICE,
    MEMORY_OVERLAP,
    CAPPED_SIZE,
    DIM_ORDER,
    NO_KERNEL,
    LOST_GUARD,
    EMPTY_BUFFER,
    DISCARDED_RESULT,
    CRASHED,
)

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>,;])")
"""In an object's repr, where it differs from run to run."""
_SAW_PLACEHOLDERS = "The trace was saved without source, so the rule saw placeholders for strings."


def rule_named(name: str) -> Rule | None:
    """None for one of a newer graphscope that saved the trace."""
    for rule in RULES:
        if rule.name == name:
            return rule
    return None


def rule_of(finding: Finding) -> Rule | None:
    """None for a finding of a user's or a package's rule, whatever its name."""
    return None if finding.own_rule else rule_named(finding.rule)


def advice_on(finding: Finding) -> str | None:
    if finding.advice is not None:
        return finding.advice
    rule = rule_of(finding)
    if rule is None or rule.advice is None or finding.severity == "note":
        return None
    return f"{rule.advice} {UNTRIED}"


def rank(rule_name: str, severity: str) -> tuple[int, bool]:
    """A sort key by which the finding that most needs attention comes first."""
    rule = rule_named(rule_name)
    return SEVERITIES.index(severity), rule is not None and rule.found_when_healthy


@dataclass(frozen=True, slots=True)
class RuleResults:
    findings: tuple[Finding, ...] = ()
    """In step order, and the gravest first within a step."""
    gaps: tuple[str, ...] = ()
    """One for each rule that failed."""
    own_rules: tuple[str, ...] = ()
    """The full names of the packages' rules that were applied."""


@dataclass(frozen=True, slots=True)
class InstalledRules:
    """What packages have registered in the entry point group `graphscope.rules`."""

    rules: tuple[OwnRule, ...] = ()
    gaps: tuple[str, ...] = ()
    """One for each that could not be loaded."""
    packages: tuple[str, ...] = ()


def results(timeline: Timeline, installed: InstalledRules | None = None) -> RuleResults:
    """Those that a saved trace holds, and those of applying each rule that it has not had."""
    summary = timeline.recording.summary
    if summary:
        known = RuleResults(summary.findings, summary.gaps, summary.own_rules)
    elif timeline.steps:
        known = apply_rules(timeline)
    else:
        return RuleResults()
    added = RuleResults()
    if installed is not None:
        added = _apply_installed(timeline, installed, known.own_rules)
    findings = [*known.findings, *added.findings]
    if not summary:
        findings = _with_causes(timeline, findings)
    findings.sort(key=lambda finding: (finding.step, SEVERITIES.index(finding.severity)))
    gaps = tuple(dict.fromkeys((*known.gaps, *added.gaps)))
    return RuleResults(tuple(findings), gaps, (*known.own_rules, *added.own_rules))


def apply_rules(timeline: Timeline) -> RuleResults:
    """The built-in ones, in their order. One that raises keeps what it found, and leaves a gap."""
    findings: list[Finding] = []
    gaps: list[str] = []
    for rule in RULES:
        try:
            for finding in rule.test(timeline):
                findings.append(replace(finding, message=_ADDRESS.sub("", finding.message)))
        except Exception as error:  # noqa: BLE001 - the other rules still apply
            gaps.append(f"the rule {rule.name} failed: {type(error).__name__}: {error}")
    return RuleResults(tuple(findings), tuple(gaps))


def _apply_installed(
    timeline: Timeline, installed: InstalledRules, applied: Sequence[str]
) -> RuleResults:
    recording = timeline.recording
    findings: list[Finding] = []
    gaps = list(installed.gaps)
    rules = [rule for rule in installed.rules if rule.full_name not in applied]
    for rule in rules:
        if recording.redacted and recording.summary:
            rule = replace(rule, message=f"{rule.message} {_SAW_PLACEHOLDERS}".strip())
        try:
            with code_of(rule.package, f"the rule {rule.name}"):
                for finding in own_findings(timeline, rule):
                    findings.append(finding)
        except PackageError as error:
            gaps.append(str(error))
    # A run that crashed never got as far as its rules.
    if not recording.summary:
        for package in recording.rule_packages:
            if package not in installed.packages:
                gaps.append(f"the package {package} is absent, so its rules were not applied")
    names = dict.fromkeys(rule.full_name for rule in rules)
    return RuleResults(tuple(findings), tuple(gaps), tuple(names))


def _with_causes(timeline: Timeline, findings: Sequence[Finding]) -> list[Finding]:
    causes = _possible_causes(findings)
    return [
        with_cause(timeline, finding, causes) if _is_exception(finding) else finding
        for finding in findings
    ]


def exception_note(timeline: Timeline, findings: Sequence[Finding]) -> str | None:
    """What to add to the exception that ended a recording; None if no fault is known."""
    outermost = timeline.children(None)
    if outermost and outermost[-1].error:
        for finding in reversed(findings):
            in_last_stage = finding.step >= outermost[-1].index
            if in_last_stage and finding.severity != "note" and _is_exception(finding):
                note = f"graphscope, step {finding.step}: {finding.message}"
                return visible(f"{note} {finding.advice}" if finding.advice else note)
    causes = _possible_causes(findings)
    if not causes:
        return None
    cause = min(causes, key=lambda finding: SEVERITIES.index(finding.severity))
    place = f"step {cause.step} ({cause.rule})"
    return visible(f"graphscope: this may follow from {place}: {cause.message}")


def _is_exception(finding: Finding) -> bool:
    rule = rule_of(finding)
    return rule is not None and rule.reports_exceptions


def _possible_causes(findings: Iterable[Finding]) -> list[Finding]:
    """The faults that can make a later step raise."""
    causes = []
    for finding in findings:
        rule = rule_of(finding)
        if finding.severity != "note" and (rule is None or rule.can_cause_exception):
            causes.append(finding)
    return causes
