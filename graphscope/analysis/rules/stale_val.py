"""`stale-val`: a node's `meta["val"]` is not the type that its op gives for its inputs.

Later passes, memory planning and the emitter trust that type without running the op. Inference
needs torch, so it happens during recording, which also drops what is repaired within its stage.
"""

from collections.abc import Iterator

from graphscope.analysis.rules.wording import first_few, who
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def stale_val(timeline: Timeline) -> Iterator[Finding]:
    for check in timeline.recording.checks:
        if check.kind == "types" and check.outcome == "differs":
            culprit = who(timeline, timeline.steps[check.step])
            message = f'{culprit} left meta["val"] stale: {first_few(check.detail.splitlines())}.'
            yield Finding("stale-val", "warning", check.step, check.nodes, message)
