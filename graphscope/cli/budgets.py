"""`graphscope check` with a budget or a baseline: a table for a pull request."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from graphscope.analysis.budgets.gates import MARGINS
from graphscope.analysis.budgets.markdown import verdict_markdown
from graphscope.analysis.budgets.rows import Row
from graphscope.analysis.budgets.verdict import Budgets, Verdict, verdict_on
from graphscope.api import functions
from graphscope.api.comparison import alignment_of
from graphscope.api.own_rules import RuleFunction
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.findings import findings_data
from graphscope.cli.inputs import tell_gaps, why_not_whole
from graphscope.cli.rules import with_rules
from graphscope.cli.terminal import BAD_INPUT, FAILED, say_json, say_lines, tell
from graphscope.model import GraphscopeError


def check_budgets(options: Namespace, budgets: Budgets, rules: Mapping[str, RuleFunction]) -> int:
    """A fault that was found counts before something that could not be checked."""
    trace, unchecked = with_rules(functions.load(options.file), rules)
    unchecked += why_not_whole(trace, options.file)
    if not trace.steps:
        unchecked.append(f"{options.file} has no steps: nothing was recorded")
    file, alignment = analysis_of(trace), None
    if options.baseline is not None:
        try:
            baseline = _baseline(options.baseline, rules)
        except GraphscopeError as error:
            unchecked.append(f"the baseline cannot be used: {error}")
        else:
            alignment = alignment_of(functions.compare(baseline, trace))
            file = alignment.b
    verdict = verdict_on(file, budgets, alignment).with_unchecked(unchecked)

    status = BAD_INPUT if verdict.unchecked else 0
    if verdict.fails:
        status = FAILED
    if options.json:
        say_json(_verdict_data(verdict, trace, status))
    else:
        say_lines(verdict_markdown(verdict, options.file, options.baseline))
        tell_gaps(trace)
    for sentence in verdict.unchecked:
        tell(sentence)
    return status


def _baseline(file: str, rules: Mapping[str, RuleFunction]) -> Trace:
    """Against a run that did not end, or was not checked whole, any warning might seem new."""
    trace, failures = with_rules(functions.load(file), rules)
    recording = analysis_of(trace).recording
    if not recording.steps:
        raise GraphscopeError(f"{file} has no steps")
    if recording.crashed or recording.interrupted or recording.incomplete:
        raise GraphscopeError(f"the recording of {file} did not end; record it again")
    failures += why_not_whole(trace, file)
    if failures:
        raise GraphscopeError(failures[0])
    return trace


def _verdict_data(verdict: Verdict, trace: Trace, status: int) -> dict[str, Any]:
    judged = {one.position: one for one in verdict.findings}
    findings = findings_data(trace)
    for position, entry in enumerate(findings):
        entry["new"] = judged[position].is_new if position in judged else None
    return {
        "status": status,
        "figures": [_row_data(row) for row in verdict.rows],
        "findings": findings,
        "not_checked": verdict.unchecked,
        "notes": verdict.notes,
        "margins": MARGINS,
    }


def _row_data(row: Row) -> dict[str, Any]:
    return {
        "model": row.model,
        "method": row.method,
        "figure": row.gate.key,
        "baseline": row.baseline,
        "value": row.now.value,
        "not_counted": row.now.not_counted,
        "inputs": row.now.inputs or None,
        "baseline_inputs": row.before.inputs if row.before and row.before.inputs else None,
        "budget": row.budget,
        "result": row.result,
        "module": row.module,
        "step": row.step,
    }
