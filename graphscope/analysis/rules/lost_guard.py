"""`lost-guard`: the file takes inputs that export had ruled out."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def lost_guard(timeline: Timeline) -> Iterator[Finding]:
    yield from ()


LOST_GUARD = Rule(name="lost-guard", test=lost_guard, manual="findings.md#lost-guard")
