"""The rows of `trace.checks`."""

from collections.abc import Callable
from dataclasses import dataclass

from graphscope.analysis.analysis import Analysis
from graphscope.api.step import Step


@dataclass(frozen=True, slots=True)
class CheckRow:
    step: Step
    method: str | None
    kind: str
    outcome: str
    detail: str


def check_rows(analysis: Analysis, step_at: Callable[[int], Step]) -> list[CheckRow]:
    return [
        CheckRow(step_at(check.step), check.method, check.kind, check.outcome, check.description)
        for check in analysis.recording.checks
        if check.kind != "types"
    ]
