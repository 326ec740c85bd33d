"""The rule `signature-mismatch`: a program's inputs or outputs disagree with its signature."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

from graphscope.analysis.blame.segments import backend_of, methods, part, segments
from graphscope.analysis.facts.kin import grew_from
from graphscope.analysis.facts.operators import signature_of
from graphscope.analysis.facts.signatures import (
    SIDES,
    Mismatch,
    Side,
    fitting,
    miscounted,
    mismatch,
    shifted,
)
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Finding, Graph, Severity, Signature, Step

RULE = "signature-mismatch"
COMPLAINT = re.compile("number of (graph )?(in|out)put|signature", re.IGNORECASE)
Test: TypeAlias = Callable[[Graph], Mismatch | None]


@dataclass(frozen=True, slots=True)
class Sighting:
    """A place where a graph had to fit a signature."""

    graph: Graph
    signature: Signature
    method: str | None
    moment: int
    """Its position in `Timeline.boundaries`."""
    earlier: Graph | None = None
    """The program that it was made from, if that is known."""


def signature_mismatch(timeline: Timeline) -> Iterator[Finding]:
    reported: set[object] = set()
    for sighting in _node_index(timeline):
        for side in SIDES:
            test = _test(timeline, sighting, side)
            if test is None or (found := test(sighting.graph)) is None:
                continue
            step = _origin(timeline, sighting, test)
            after = part(step.after, sighting.method)[1] if step else None
            first = (test(after) if after else None) or found
            key = (step, side, sighting.method or "forward") if step else found.text
            severity = _severity(timeline, sighting, step, side, first)
            if severity and key not in reported:
                reported.add(key)
                yield _finding(timeline, sighting, step, severity, first)


def _node_index(timeline: Timeline) -> Iterator[Sighting]:
    """Programs at the end of a segment, those that stages are given, and those that failed."""
    moment = {(step.index, side): at for at, (step, side) in enumerate(timeline.boundaries)}
    for segment in segments(timeline):
        if signature := signature_of(segment.after):
            end = moment[segment.steps[-1].index, "after"]
            yield Sighting(segment.after, signature, segment.method, end, segment.before)
    for step in timeline.steps:
        given = step.parent is None and step.kind != "unattributed"
        for prefix, graph in methods(step.before) if step.before and given else ():
            if signature := signature_of(graph):
                method = prefix.removesuffix("/") or step.method
                yield Sighting(graph, signature, method, moment[step.index, "before"])
        if last := _last_pass(timeline, step):
            yield from _unbuilt(step, last, moment[last.index, "after"])


def _last_pass(timeline: Timeline, failed: Step) -> Step | None:
    """The pass after which a step failed over the inputs or outputs of the program it built."""
    if failed.error and COMPLAINT.search(failed.error.root.message):
        for last in timeline.children(failed.index)[-1:]:
            return last if last.kind == "pass" and not last.error else None
    return None


def _unbuilt(failed: Step, last: Step, moment: int) -> Iterator[Sighting]:
    """A signature is renewed after each pass, or after the last; neither was seen."""
    _, program = part(failed.before, last.method)
    if last.before and last.after and not last.after.signature:
        for signature in (fitting(last.before), program and signature_of(program)):
            if signature and miscounted(last.after, signature):
                yield Sighting(last.after, signature, last.method, moment)
                return


def _severity(
    timeline: Timeline, sighting: Sighting, step: Step | None, side: Side, found: Mismatch
) -> Severity | None:
    """Most of torch reads outputs by position, so a stale name for one is seldom a fault."""
    error = timeline.boundaries[sighting.moment][0].error
    named = error is not None and any(name in error.root.message for name in found.nodes)
    if (found.aspect, side) != ("names", "output") or named:
        return "error"
    if step is None:
        return None
    _, after = part(step.after, sighting.method)
    if step.kind == "pass" and after and after.signature:
        return "warning"
    # A pass on a bare GraphModule has no signature to mend.
    return None if sighting.earlier else "note"


def _finding(
    timeline: Timeline, sighting: Sighting, step: Step | None, severity: Severity, found: Mismatch
) -> Finding:
    sighted, _ = timeline.boundaries[sighting.moment]
    prefix, _ = part(step.after if step else sighted.before, sighting.method)
    if step:
        message = f"{who(timeline, step)} left a graph that does not fit its signature"
    else:
        message = f"The program given to {sighted.name} does not fit its signature"
    nodes = tuple(prefix + name for name in found.nodes)
    return Finding(RULE, severity, (step or sighted).index, nodes, f"{message}: {found.text}.")


def _test(timeline: Timeline, sighting: Sighting, side: Side) -> Test | None:
    """The test by which earlier versions of the graph show the same kind of mismatch."""
    earlier = sighting.earlier
    seen = mismatch(sighting.graph, sighting.signature, side)
    if seen is None:
        return cache(partial(shifted, timeline, side, earlier)) if earlier else None

    def test(graph: Graph) -> Mismatch | None:
        found = mismatch(graph, signature_of(graph) or sighting.signature, side)
        return found if found and found.aspect == seen.aspect else None

    return cache(test)


def _origin(timeline: Timeline, sighting: Sighting, test: Test) -> Step | None:
    """The innermost of the last steps that turned a graph that fits into one that does not."""
    found: Step | None = None
    backend = backend_of(timeline, timeline.boundaries[sighting.moment][0])
    for step, side in reversed(timeline.boundaries[: sighting.moment + 1]):
        if found and step.index <= found.index:
            break
        # A step ends after those inside it, so they come next.
        inside = found is None or found in timeline.ancestors(step.index)
        elsewhere = step.method and sighting.method and step.method != sighting.method
        if side == "before" or step.before is step.after or elsewhere or not inside:
            continue
        before, after = (part(graph, sighting.method)[1] for graph in (step.before, step.after))
        broke = after and test(after) and not (before and test(before))
        same_part = backend_of(timeline, step) is backend
        if broke and same_part and grew_from(timeline, sighting.graph, after):
            found = step
    return found
