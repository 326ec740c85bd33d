"""Judges a pass apart from its lowering, as a rerun shows it."""

from collections.abc import Iterable
from dataclasses import replace

from graphscope.analysis.rules import apply_rules
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding, Lineage, Program, Recording, Step


def timeline_of(step: Step, lineage: Lineage | None) -> Timeline:
    """As if nothing had been recorded but that step."""
    only = replace(step, index=0, parent=None, method=None, program=0, error=None)
    return Timeline(Recording((only,), lineage, programs=(Program(),)))


def broken_rules(timeline: Timeline) -> set[str]:
    return rules_of(apply_rules(timeline).findings)


def rules_of(findings: Iterable[Finding]) -> set[str]:
    """Those of the errors and warnings."""
    return {finding.rule for finding in findings if finding.severity != "note"}
