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
        if step.before and not step.error and CONVERTS in timeline.traits(step.index):
            observers = {path: n for path, n in step.before.walk() if "observer" in n.meta}
            if idle := tuple(path for path, node in observers.items() if _saw_nothing(node)):
                message = (
                    f"{who(timeline, step)} converted {counted(len(idle), 'observer')} that had "
                    f"seen no data. The scales from {listed(idle)} are defaults that fit no "
                    "tensor. Run the prepared model on real inputs before you convert it."
                )
                yield Finding(UNCALIBRATED.name, "error", step.index, idle, message)


def _saw_nothing(node: Node) -> bool:
    """Until its first value, an observer's minimum is infinite, or empty if it is per channel."""
    is_dynamic = any(args.dynamic for args in quant_args(node))
    return node.meta.get("observed_min_val") in (math.inf, (math.inf,), ()) and not is_dynamic


UNCALIBRATED = Rule(
    name="uncalibrated",
    test=uncalibrated,
    manual="findings.md#uncalibrated",
    advice="Run the prepared model on real inputs before you convert it.",
)
