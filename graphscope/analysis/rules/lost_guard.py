"""`lost-guard`: the file takes inputs that export had ruled out, and gives wrong results."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Finding


def lost_guard(timeline: Timeline) -> Iterator[Finding]:
    for check in timeline.recording.checks:
        if check.cause == "guard":
            message = (
                f"{who(timeline, timeline.steps[check.step])} left out a guard of the export: "
                f"{check.node_detail}. The program takes {check.inputs}, which fails it, and "
                f"differs from the eager model in {check.description}."
            )
            yield Finding(LOST_GUARD.name, "error", check.step, check.nodes, message)


LOST_GUARD = Rule(
    name="lost-guard",
    test=lost_guard,
    needs=("verify", "to_executorch"),
    manual="findings.md#lost-guard",
    advice="Write the model without a branch on this size, or have the app check the guard.",
    can_cause_exception=False,
    shrinkable=False,
)
