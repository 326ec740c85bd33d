"""`empty-buffer`: a buffer starts without its contents."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def empty_buffer(timeline: Timeline) -> Iterator[Finding]:
    yield from ()


EMPTY_BUFFER = Rule(name="empty-buffer", test=empty_buffer, manual="findings.md#empty-buffer")
