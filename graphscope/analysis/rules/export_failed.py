"""`export-failed`: `torch.export` refused the model."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def export_failed(timeline: Timeline) -> Iterator[Finding]:
    yield from ()


EXPORT_FAILED = Rule(name="export-failed", test=export_failed, manual="findings.md#export-failed")
