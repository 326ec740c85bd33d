"""Fills the fields that a file of graphscope 0.1 lacks, from the sentences that stood for them."""

import re
from dataclasses import replace
from typing import Any

from graphscope.model import Check, Recording, Summary

_FAILED_RULE = "graphscope could not finish checking"
_INTERNAL_ERROR = re.compile(
    r"(the check \w+|recording .*|reading meta\[.*|observing lineage|taking a snapshot"
    r"|ending the recording|looking for changes) failed: "
)
_PART_AND_WORDS = re.compile(r"(?P<part>(method|delegate) \S+): (?P<words>.*)", re.DOTALL)


def with_newer_fields(recording: Recording, content: dict[str, Any]) -> Recording:
    """`content` is the JSON that `recording` was read from, which shows the fields that it had."""
    if "internal_errors" not in content:
        recording = replace(recording, internal_errors=_internal_errors(recording))
    if recording.summary and "gaps" not in content["summary"]:
        recording = replace(recording, summary=_with_failed_rules(recording.summary))
    if recording.checks and "said" not in content["checks"][0]:
        recording = replace(recording, checks=tuple(map(_with_outside_words, recording.checks)))
    return recording


def _internal_errors(recording: Recording) -> tuple[str, ...]:
    gaps = list(recording.gaps)
    for step in recording.steps:
        gaps += step.gaps
    return tuple(gap for gap in dict.fromkeys(gaps) if _INTERNAL_ERROR.match(gap))


def _with_failed_rules(summary: Summary) -> Summary:
    """A rule that failed was saved as a note."""
    findings = []
    gaps = []
    for finding in summary.findings:
        if finding.severity == "note" and finding.message.startswith(_FAILED_RULE):
            _, _, error = finding.message.partition("The rule raised ")
            gaps.append(f"the rule {finding.rule} failed: {error}")
        else:
            findings.append(finding)
    return replace(summary, findings=tuple(findings), gaps=tuple(gaps))


def _with_outside_words(check: Check) -> Check:
    """Where nothing was measured, `detail` could quote an exception or the runtime's log."""
    measured = check.kind == "types" or check.error is not None
    may_quote = check.outcome == "not checked" or (check.outcome == "differs" and not measured)
    if not may_quote:
        return check
    if check.kind == "runtime" and (match := _PART_AND_WORDS.fullmatch(check.detail)):
        return replace(check, part=match["part"], detail="", said=match["words"])
    return replace(check, detail="", said=check.detail)
