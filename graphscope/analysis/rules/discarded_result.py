"""The rule `discarded-result`: a pass changed the graph, and the lowering went on without that."""

from collections.abc import Iterator

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Finding, Severity, Step
from graphscope.model.traits import DISCARDED, SAYS_UNMODIFIED


def discarded_result(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        if DISCARDED in step.traits and timeline.changed(step.index):
            yield _finding(timeline, step)


def _finding(timeline: Timeline, step: Step) -> Finding:
    change = timeline.diff(step.index)
    edited = list(_edited(change))
    message = (
        f"{who(timeline, step)} changed the graph, but its result was thrown away. "
        "The lowering went on without that change."
    )
    if SAYS_UNMODIFIED in step.traits:
        message += " The pass returned modified=False."
    # Any retrace drops dead code and renews types, so to lose only that is no fault.
    severity: Severity = "warning" if edited and not _may_be_a_trial(timeline, step) else "note"
    return Finding(DISCARDED_RESULT.name, severity, step.index, tuple(edited), message)


def _may_be_a_trial(timeline: Timeline, step: Step) -> bool:
    """Whether its caller may have wanted only to look at the result, as a partitioner may."""
    in_partitioner = any(
        outer.kind in ("tagging", "query") for outer in timeline.around(step.index)
    )
    return in_partitioner or SAYS_UNMODIFIED not in step.traits


def _edited(change: Diff) -> Iterator[str]:
    """The paths of the nodes that are new or changed in more than type, or else were rewired."""
    for _, prefix, level in change.levels():
        names = set(level.added)
        for name, fields in level.changed.items():
            if any(changed.field != "type" for changed in fields):
                names.add(name)
        names = names or set(level.rewired)
        yield from (prefix + node.name for node in level.after.nodes if node.name in names)


DISCARDED_RESULT = Rule(
    name="discarded-result",
    test=discarded_result,
    manual="findings.md#discarded-result",
    advice="Return `PassResult(graph_module, True)` whenever the pass has changed the graph.",
)
