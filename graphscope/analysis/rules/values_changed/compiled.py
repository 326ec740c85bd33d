"""The findings on a compiled function that differs from the eager one."""

from collections.abc import Iterator, Sequence

from graphscope.analysis.timeline import Timeline
from graphscope.model import Check, Finding


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    yield from ()
