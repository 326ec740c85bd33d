"""The findings that set an export, or a finished program, against the eager model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.facts.compiles import is_of_compiler
from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.rules.values_changed.words import error, note
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Check, Finding, Step

_FROZEN = (
    "Export keeps what Python computed during one call as constants. Keep state in a buffer and "
    "write to it in place, and draw random numbers with torch. This has not been tried."
)
_SHARED = "Give each input an example tensor of its own: `(x, x.clone())`. This has not been tried."
_SPAN = "Look for an edit of these nodes in the diffs of those steps. This has not been tried."


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    for check in checks:
        if check.cause == "unused":
            yield note(check, f"The steps were not checked on {check.detail}.")
        elif check.outcome != "differs" or is_of_compiler(timeline, check.step):
            continue
        elif check.since is not None:
            yield _span(timeline, check, check.since)
        elif check.kind == "eager":
            yield _export(timeline, check)
        elif check.kind == "final":
            yield _whole_way(check)


def _export(timeline: Timeline, check: Check) -> Finding:
    culprit = who(timeline, timeline.steps[check.step])
    if check.refused:
        message = (
            f"{culprit} made a graph that gives no result on {check.inputs}, which it allows and "
            f"the eager model takes: {check.description}."
        )
        return error(check.step, check.nodes, message)
    message = (
        f"{culprit} made a graph that differs from the eager model on {check.inputs}: "
        f"{check.description}. The first node that differs is {check.nodes[0]}."
    )
    if check.node_detail:
        fused = error(check.step, check.nodes, f"{message} {check.node_detail}")
        return replace(fused, advice=_SHARED)
    return replace(error(check.step, check.nodes, message), advice=_FROZEN)


def _span(timeline: Timeline, check: Check, since: int) -> Finding:
    """It goes on the first step that could not be checked."""
    first, last = _first_unchecked(timeline, check, since), timeline.steps[check.step]
    what = "The runtime refuses" if check.refused else "It shows in"
    seen = f"{what} {check.description}" if check.part else f"After them, {check.description}"
    on_call = f" on {check.inputs}" if check.inputs else ""
    message = (
        f"Some step from {first.name} to {last.name} changed the results{on_call}. "
        f"They could not be checked one by one. {seen.rstrip('.')}."
    )
    nodes = _nodes_in(timeline, first, last, check.nodes)
    return replace(error(first.index, nodes, message), advice=_SPAN)


def _first_unchecked(timeline: Timeline, span: Check, since: int) -> Step:
    unchecked = (
        check.step
        for check in timeline.recording.checks
        if check.kind == "values" and check.outcome == "not checked" and not check.secondary
    )
    inside = (step for step in unchecked if timeline.steps[since] in timeline.around(step))
    return timeline.steps[min(inside, default=since)]


def _nodes_in(timeline: Timeline, first: Step, last: Step, nodes: Sequence[str]) -> tuple[str, ...]:
    """What the `first` step left of these nodes of the `last`."""
    if first.after is None or last.after is None:
        return ()
    names = names_by_id(first.after)
    found = origins(ids_of(last.after, nodes), timeline.lineage, names)
    return tuple(names[id_] for id_ in found)


def _whole_way(check: Check) -> Finding:
    message = (
        f"The finished program differs from the model on {check.inputs}, although no single step "
        f"was seen to change the results: {check.description}."
    )
    return error(check.step, check.nodes, message)
