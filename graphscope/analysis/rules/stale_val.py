"""The rule `stale-val`: a node's `meta["val"]` is not the type that its op gives for its inputs.

Later passes, memory planning and the emitter trust that type without running the op. Inference
needs torch, so it happens during recording, which also drops what is repaired within its stage.
"""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, who
from graphscope.model import Finding, Severity, Step
from graphscope.model.traits import REWRITES_PATTERNS


def stale_val(timeline: Timeline) -> Iterator[Finding]:
    for check in timeline.recording.checks:
        if check.kind == "types" and check.outcome == "differs":
            step = timeline.steps[check.step]
            seen = first_few(check.detail.splitlines())
            message = f'{who(timeline, step)} left meta["val"] stale. {seen}'
            severity: Severity = "note" if _rewrites_patterns(timeline, step) else "warning"
            yield Finding(STALE_VAL.name, severity, check.step, check.nodes, message)


def _rewrites_patterns(timeline: Timeline, step: Step) -> bool:
    """A replacement comes with the types of its own example, which is nobody's mistake."""
    candidates = (step, *timeline.children(step.index))
    return any(REWRITES_PATTERNS in timeline.traits(candidate.index) for candidate in candidates)


STALE_VAL = Rule(
    name="stale-val",
    test=stale_val,
    manual="findings.md#stale-val",
    advice='Set `meta["val"]` on each node whose type the step changes, or trace again.',
)
