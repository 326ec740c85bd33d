"""What the findings of `values-changed` have in common."""

from graphscope.analysis.timeline import Timeline
from graphscope.model import Check, Finding

NAME = "values-changed"


def error(step: int, nodes: tuple[str, ...], message: str) -> Finding:
    return Finding(NAME, "error", step, nodes, message)


def note(check: Check, message: str) -> Finding:
    return Finding(NAME, "note", check.step, (), message)


def runtime_of(timeline: Timeline, check: Check) -> str:
    in_backend = timeline.steps[check.step].kind == "preprocess"
    return "The TOSA reference model" if in_backend else "ExecuTorch's runtime"
