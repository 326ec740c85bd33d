"""The rule `uncalibrated`: an observer was converted before it had seen any value."""

import math
from collections.abc import Iterator

from graphscope.analysis.quant import quant_args
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, listed, who
from graphscope.model import Finding, Node
from graphscope.model.traits import CONVERTS


def uncalibrated(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        if step.before is None or step.error or CONVERTS not in timeline.traits(step.index):
            continue
        idle = tuple(path for path, node in step.before.walk() if _is_idle_observer(node))
        if idle:
            message = (
                f"{who(timeline, step)} converted {counted(len(idle), 'observer')} that had "
                f"seen no data. The scales from {listed(idle)} are defaults that fit no "
                "tensor. Run the prepared model on real inputs before you convert it."
            )
            yield Finding(UNCALIBRATED.name, "error", step.index, idle, message)


def _is_idle_observer(node: Node) -> bool:
    """Until its first value, an observer's minimum is infinite, or empty if it is per channel."""
    if "observer" not in node.meta or any(args.dynamic for args in quant_args(node)):
        return False
    return node.meta.get("observed_min_val") in (math.inf, (math.inf,), ())


UNCALIBRATED = Rule(
    name="uncalibrated",
    test=uncalibrated,
    manual="findings.md#uncalibrated",
    advice="Run the prepared model on real inputs before you convert it.",
    shrinkable=False,
)
