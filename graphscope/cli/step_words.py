"""What the commands print of one step."""

from dataclasses import asdict
from typing import Any

from graphscope.analysis.analysis import Analysis
from graphscope.api.naming import signs
from graphscope.model import Step


def outcome_of(analysis: Analysis, step: Step) -> str:
    words = []
    if counts := analysis.counts(step.index):
        words.append(signs(counts))
    if step.skipped:
        words.append("skipped")
    if step.error:
        words.append(f"raised {step.error.type}")
    return ", ".join(words)


def step_data(analysis: Analysis, step: Step) -> dict[str, Any]:
    return {
        "index": step.index,
        "name": step.name,
        "kind": step.kind,
        "parent": step.parent,
        "method": step.method,
        "seconds": step.seconds,
        "cpu_seconds": step.cpu_seconds,
        "skipped": step.skipped,
        "changed": analysis.changed(step.index),
        "counts": asdict(analysis.counts(step.index)),
        "error": str(step.error) if step.error else None,
    }
