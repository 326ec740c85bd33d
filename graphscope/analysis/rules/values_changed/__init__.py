"""`values-changed`: some link from the eager model to what really runs changed the results.

The graphs are run during recording, under `verify`. Quantization's error, and what could not be
checked, are notes.
"""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.rules.values_changed import compiled, eager, runtime, steps
from graphscope.analysis.rules.values_changed.unchecked import not_checked
from graphscope.analysis.rules.values_changed.words import NAME
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def values_changed(timeline: Timeline) -> Iterator[Finding]:
    checks = [check for check in timeline.recording.checks if not check.secondary]
    yield from eager.findings(timeline, checks)
    yield from steps.findings(timeline, checks)
    yield from runtime.findings(timeline, checks)
    yield from compiled.findings(timeline, checks)
    yield from not_checked(timeline, checks)


VALUES_CHANGED = Rule(
    name=NAME,
    test=values_changed,
    needs=("verify",),
    manual="findings.md#values-changed",
    advice="Look in the step's diff for an edit at or above the first node that differs.",
)
