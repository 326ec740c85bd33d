"""The findings of a trace as JSON."""

from collections.abc import Iterable
from typing import Any

from graphscope.api.trace import Trace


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


def errors_data(internal_errors: Iterable[str]) -> list[dict[str, Any]]:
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
        for error in internal_errors
    ]
