"""The rule `pass-raised`: the innermost step that raised, and the root cause."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphscope.model import Finding

if TYPE_CHECKING:
    from graphscope.analysis.timeline import Timeline


def pass_raised(timeline: Timeline) -> Iterator[Finding]:
    outer = {step.parent for step in timeline.steps if step.error}
    for step in timeline.steps:
        if step.error and step.index not in outer:
            nodes = (step.error.node,) if step.error.node else ()
            message = f"{step.name} raised {step.error.root}"
            yield Finding("pass-raised", "error", step.index, nodes, message)
