"""Says how much one run of a pass is worth keeping, as soon as it has ended."""

from enum import IntEnum

from graphscope.analysis.rules import alone
from graphscope.analysis.rules.values_changed import VALUES_CHANGED
from graphscope.capture.steps.instrument import Call, Live
from graphscope.model import Graph, Step


class Worth(IntEnum):
    UNCHANGED = 0
    CHANGED = 1
    BREAKS_A_RULE = 2
    """A later pass may yet mend that."""
    AT_FAULT = 3


def worth_of(call: Call, before: Graph, after: Live | None, failed: frozenset[str]) -> Worth:
    """`after` is None if it raised. `failed` are the rules whose checks it has failed."""
    if after is None or VALUES_CHANGED.name in failed:
        return Worth.AT_FAULT
    if after.snapshot is before:
        return Worth.UNCHANGED
    step = Step(0, call.name, "pass", before=before, after=after.snapshot, traits=call.traits)
    timeline = alone.timeline_of(step, after.lineage)
    if not timeline.changed(0):
        return Worth.UNCHANGED
    return Worth.BREAKS_A_RULE if failed or alone.broken_rules(timeline) else Worth.CHANGED
