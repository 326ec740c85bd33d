"""Says which `keep=` lets a user try a fix for a finding."""

import json

from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding
from graphscope.model.traits import GENERATES_KERNELS


def pass_to_keep(timeline: Timeline, finding: Finding) -> str | None:
    """The name of the pass at fault. None for a note, and for a step that is no pass."""
    step = timeline.steps[finding.step]
    if finding.severity == "note" or step.kind != "pass" or step.before is None:
        return None
    return None if GENERATES_KERNELS in step.traits else step.name


def keep_argument(name: str) -> str:
    """As Python code."""
    return f"keep={json.dumps(name, ensure_ascii=False)}"


def keep_advice(timeline: Timeline, finding: Finding) -> str | None:
    name = pass_to_keep(timeline, finding)
    if name is None:
        return None
    return f"With gs.record({keep_argument(name)}), step.rerun() tries a fix on this pass alone."
