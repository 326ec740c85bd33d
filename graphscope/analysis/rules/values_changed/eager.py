"""The findings on an export that differs from the eager model."""

from collections.abc import Iterator, Sequence

from graphscope.analysis.timeline import Timeline
from graphscope.model import Check, Finding


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    yield from ()
