"""Tells whether `gs.shrink`, given the user's program and lowering, would go after a finding."""

from collections.abc import Sequence

from graphscope.analysis.programs import methods
from graphscope.analysis.rules import rank, rule_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding
from graphscope.model.traits import COMPILES_FRAME


def shrinkable(timeline: Timeline, finding: Finding, findings: Sequence[Finding]) -> bool:
    """`findings` are all of the recording, sorted by `urgency`."""
    rule = rule_of(finding)
    if rule is None or not rule.shrinkable or finding.severity == "note":
        return False
    recording = timeline.recording
    # A file of PyTorch's holds no lowering. One that crashed would end the process that shrinks.
    if recording.lineage is None or recording.crashed:
        return False
    if not _is_gravest(timeline, finding, findings):
        return False
    return _lowers_an_exported_program(timeline, finding.step)


def _is_gravest(timeline: Timeline, finding: Finding, findings: Sequence[Finding]) -> bool:
    """Whether it is the first of `findings` in its lowering."""
    for other in findings:
        if other == finding:
            return True
        earlier, later = sorted((other.step, finding.step))
        if timeline.same_lowering(later, earlier):
            return False
    return False


def urgency(finding: Finding) -> tuple[bool, tuple[int, bool]]:
    """A sort key. `shrink` takes the exception, or else the first of the gravest findings."""
    rule = rule_of(finding)
    ended_it = rule is not None and rule.reports_exceptions and finding.severity == "error"
    return not ended_it, rank(finding.rule, finding.severity)


def _lowers_an_exported_program(timeline: Timeline, index: int) -> bool:
    """The step that first traces the model does not, and nor does a pass on a bare FX graph."""
    outermost = timeline.around(index)[-1]
    if outermost.before is None or COMPILES_FRAME in outermost.traits:
        return False
    for step in (outermost, *timeline.behind(outermost.index)):
        if any(graph.signature for _, graph in methods(step.before)):
            return True
    return False
