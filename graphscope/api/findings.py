"""The public Finding, of graphscope's rules and of the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphscope import model
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.reports import tables
from graphscope.api.display import Rows
from graphscope.api.step import Step
from graphscope.model import Severity


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    rule: str
    severity: Severity
    step: Step
    nodes: list[str]
    """Paths in the step's `after`, or in its `before` for nodes that it removed."""
    message: str

    def __repr__(self) -> str:
        return f"<Finding {self.severity} {self.rule} at step {self.step.index}: {self.message}>"


def finding_rows(
    analysis: Analysis, findings: Sequence[model.Finding], step_at: Callable[[int], Step]
) -> list[Finding]:
    rows = (
        Finding(found.rule, found.severity, step_at(found.step), list(found.nodes), found.message)
        for found in findings
    )
    return Rows(rows, lambda: tables.findings_table(analysis, findings))
