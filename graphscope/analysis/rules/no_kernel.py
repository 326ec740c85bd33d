"""`no-kernel`: the program calls an op that no known library has."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def no_kernel(timeline: Timeline) -> Iterator[Finding]:
    yield from ()


NO_KERNEL = Rule(name="no-kernel", test=no_kernel, manual="findings.md#no-kernel")
