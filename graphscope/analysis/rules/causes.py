"""Points from an exception to the earlier fault that may have caused it."""

from collections.abc import Sequence
from dataclasses import replace

from graphscope.analysis.lineage import all_ids, ancestors, ids_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def with_cause(timeline: Timeline, raised: Finding, faults: Sequence[Finding]) -> Finding:
    """Adds to an exception's message the likeliest of the `faults` that its graph already had."""
    suspects = [fault for fault in faults if _precedes(timeline, fault, raised)]
    if raised.severity != "error" or not suspects:
        return raised
    given = next((step.before for step in timeline.around(raised.step) if step.before), None)
    given_ancestry = ancestors(all_ids(given), timeline.lineage)

    def likelihood(fault: Finding) -> tuple[bool, bool, int]:
        faulty_ids = ids_of(timeline.steps[fault.step].after, fault.nodes)
        reached_the_step = not given_ancestry.isdisjoint(faulty_ids)
        return fault.severity == "error", reached_the_step, fault.step

    cause = max(suspects, key=likelihood)
    pointer = f"A fault from step {cause.step} ({cause.rule}) may be the cause: {cause.message}"
    return replace(raised, message=f"{raised.message} {pointer}")


def _precedes(timeline: Timeline, fault: Finding, raised: Finding) -> bool:
    is_inside = timeline.steps[raised.step] in timeline.around(fault.step)
    return is_inside or timeline.follows(raised.step, fault.step)
