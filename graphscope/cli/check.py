"""`graphscope check`: lists a file's findings, and fails if one is an error."""

from argparse import Namespace
from collections import Counter
from typing import Any

from graphscope.analysis.wording import counted
from graphscope.api.trace import Trace
from graphscope.cli.inputs import load_trace, tell_gaps
from graphscope.cli.terminal import say, say_json, tell


def check(options: Namespace) -> int:
    trace = load_trace(options.file)
    findings = trace.findings
    looked = any(step.before or step.after for step in trace._analysis.steps)
    tally = Counter(finding.severity for finding in findings)
    if options.json:
        say_json(findings_data(trace))
    else:
        for finding in findings:
            step = finding.step
            say(f"{finding.severity}: {finding.rule} at step {step.index}, {step.name}")
            say(f"  {finding.message}")
        counts = [
            counted(tally[kind], kind) for kind in ("error", "warning", "note") if tally[kind]
        ]
        say(f"{', '.join(counts) or 'no findings'} in {counted(len(trace.steps), 'step')}")
        tell_gaps(trace)
    # With no graph to look at, finding nothing proves nothing: the file is bad input.
    if trace.steps and not (tally["error"] or looked):
        tell(f"{options.file} has no graph to check")
    return 1 if tally["error"] else 0 if looked else 2


def findings_data(trace: Trace) -> list[dict[str, Any]]:
    return [
        {
            "severity": finding.severity,
            "rule": finding.rule,
            "step": finding.step.index,
            "step_name": finding.step.name,
            "nodes": finding.nodes,
            "message": finding.message,
            "key": finding.key,
            "advice": finding.advice,
        }
        for finding in trace.findings
    ]
