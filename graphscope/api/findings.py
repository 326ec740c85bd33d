"""The public Finding, of graphscope's rules and of the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphscope import model
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.finding_sources import source_lines
from graphscope.analysis.reports import tables
from graphscope.analysis.rules import advice_on
from graphscope.analysis.rules.keep import keep_advice, pass_to_keep
from graphscope.analysis.rules.keys import finding_keys
from graphscope.api.display import Rows
from graphscope.api.step import Step
from graphscope.model import Severity
from graphscope.model.text import visible


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    rule: str
    severity: Severity
    step: Step
    nodes: list[str]
    """Paths in the step's `after`, or in its `before` for nodes that it removed."""
    message: str
    key: str
    """Equal for the same fault in two runs."""
    advice: str | None
    """What to do about it. A note has none."""
    sources: list[str]
    """The source lines that it is about, as `model.py:12`."""
    keep: str | None
    """What to give as `keep=` in order to rerun the pass at fault. None if it is on no pass."""

    def __repr__(self) -> str:
        place = f"{self.severity} {self.rule} at step {self.step.index}"
        return visible(f"<Finding {place}: {self.message}>")


def finding_rows(
    analysis: Analysis,
    findings: Sequence[model.Finding],
    step_at: Callable[[int], Step],
) -> list[Finding]:
    rows = [
        Finding(
            rule=finding.rule,
            severity=finding.severity,
            step=step_at(finding.step),
            nodes=list(finding.nodes),
            message=finding.message,
            key=key,
            advice=_advice(analysis, finding),
            sources=source_lines(analysis, finding),
            keep=pass_to_keep(analysis, finding),
        )
        for finding, key in zip(findings, finding_keys(analysis, findings), strict=True)
    ]
    return Rows(rows, lambda: tables.findings_table(analysis, findings))


def _advice(analysis: Analysis, finding: model.Finding) -> str | None:
    sentences = (advice_on(finding), keep_advice(analysis, finding))
    return " ".join(sentence for sentence in sentences if sentence) or None
