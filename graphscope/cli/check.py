"""`graphscope check`: lists a file's findings, and passes only a trace that was checked whole."""

from argparse import Namespace
from collections import Counter

from graphscope.analysis.wording import counted
from graphscope.api.trace import Trace
from graphscope.cli.arguments import budgets_in
from graphscope.cli.budgets import check_budgets
from graphscope.cli.findings import errors_data, findings_data
from graphscope.cli.inputs import load_trace, tell_gaps, why_not_whole
from graphscope.cli.rules import imported_rules, with_rules
from graphscope.cli.terminal import BAD_INPUT, FAILED, say, say_json, tell
from graphscope.model import SEVERITIES


def check(options: Namespace) -> int:
    rules = imported_rules(options.rules)
    budgets = budgets_in(options)
    if budgets or options.baseline is not None:
        return check_budgets(options, budgets, rules)

    trace, failures = with_rules(load_trace(options.file), rules)
    if options.json:
        say_json([*findings_data(trace), *errors_data([*trace.internal_errors, *failures])])
    else:
        _say_findings(trace)
        tell_gaps(trace)
    unchecked = [*why_not_whole(trace, options.file), *failures]
    for sentence in unchecked:
        tell(sentence)
    if any(finding.severity == "error" for finding in trace.findings):
        return FAILED
    return BAD_INPUT if unchecked or not trace.steps else 0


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
