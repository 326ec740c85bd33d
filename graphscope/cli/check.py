"""`graphscope check`: lists a file's findings, and passes only a trace that was checked whole."""

from argparse import Namespace
from collections import Counter
from typing import Any

from graphscope.analysis.wording import counted
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.inputs import load_trace, tell_gaps
from graphscope.cli.terminal import BAD_INPUT, say, say_json, tell
from graphscope.model import SEVERITIES

FOUND_AN_ERROR = 1


def check(options: Namespace) -> int:
    trace = load_trace(options.file)
    if options.json:
        say_json([*findings_data(trace), *_internal_errors_data(trace)])
    else:
        _say_findings(trace)
        tell_gaps(trace)

    if errors := trace.internal_errors:
        tell(
            f"{options.file} was not checked whole, so a fault may have been missed: "
            f"{counted(len(errors), 'part')} of the check failed. The first: {errors[0]}"
        )
    interrupted = analysis_of(trace).recording.interrupted
    if interrupted:
        tell(f"{options.file} was not checked whole: its recording was interrupted")
    if any(finding.severity == "error" for finding in trace.findings):
        return FOUND_AN_ERROR
    if errors or interrupted or not trace.steps:
        return BAD_INPUT
    # With no graph to look at, finding nothing proves nothing.
    if all(step.before is None and step.after is None for step in trace.steps):
        tell(f"{options.file} has no graph to check")
        return BAD_INPUT
    return 0


def _say_findings(trace: Trace) -> None:
    findings = trace.findings
    for finding in findings:
        step = finding.step
        say(f"{finding.severity}: {finding.rule} at step {step.index}, {step.name}")
        say(f"  {finding.message}")
        if finding.advice is not None:
            say(f"  {finding.advice}")
    tally = Counter(finding.severity for finding in findings)
    counts = [counted(tally[severity], severity) for severity in SEVERITIES if severity in tally]
    say(f"{', '.join(counts) or 'no findings'} in {counted(len(trace.steps), 'step')}")


def findings_data(trace: Trace) -> list[dict[str, Any]]:
    return [
        {
            "severity": finding.severity,
            "rule": finding.rule,
            "step": finding.step.index,
            "step_name": finding.step.name,
            "nodes": finding.nodes,
            "sources": finding.sources,
            "message": finding.message,
            "key": finding.key,
            "advice": finding.advice,
        }
        for finding in trace.findings
    ]


def _internal_errors_data(trace: Trace) -> list[dict[str, Any]]:
    """They have the fields of a finding, so that a script which looks for errors sees them."""
    return [
        {
            "severity": "error",
            "rule": "internal-error",
            "step": None,
            "step_name": None,
            "nodes": [],
            "sources": [],
            "message": error,
            "key": "internal-error",
            "advice": None,
        }
        for error in trace.internal_errors
    ]
