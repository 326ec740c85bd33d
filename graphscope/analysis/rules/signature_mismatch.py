"""The rule `signature-mismatch`: a program's inputs or outputs disagree with its signature."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

from graphscope.analysis.blame.search import culprit, leading_to
from graphscope.analysis.blame.segments import segments
from graphscope.analysis.facts.signatures import (
    SIDES,
    Mismatch,
    Side,
    fitting,
    miscounted,
    mismatch,
    shifted,
)
from graphscope.analysis.operators import signature_of
from graphscope.analysis.programs import methods, part
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Finding, Graph, Severity, Signature, Step

COMPLAINT = re.compile("number of (graph )?(in|out)put|signature", re.IGNORECASE)
Test: TypeAlias = Callable[[Graph], Mismatch | None]


@dataclass(frozen=True, slots=True)
class Use:
    """A place where a graph had to fit a signature."""

    graph: Graph
    signature: Signature
    method: str | None
    step: Step
    given: bool
    """Whether the step was given the graph; else it left it."""
    earlier: Graph | None = None
    """The program that it was made from, if that is known."""


def signature_mismatch(timeline: Timeline) -> Iterator[Finding]:
    reported: set[object] = set()
    for use in _uses(timeline):
        for side in SIDES:
            test = _test(timeline, use, side)
            if test is None or (found := test(use.graph)) is None:
                continue
            step = _origin(timeline, use, test)
            after = part(step.after, use.method)[1] if step else None
            first = (test(after) if after else None) or found
            key = (step, side, use.method or "forward") if step else found.text
            severity = _severity(use, step, side, first)
            if severity and key not in reported:
                reported.add(key)
                yield _finding(timeline, use, step, severity, first)


def _uses(timeline: Timeline) -> Iterator[Use]:
    """Programs at the end of a segment, those that stages are given, and those that failed."""
    for segment in segments(timeline):
        if signature := signature_of(segment.after):
            last = segment.steps[-1]
            yield Use(segment.after, signature, segment.method, last, False, segment.before)
    for step in timeline.steps:
        if step.parent is None and step.kind != "unattributed":
            for prefix, graph in methods(step.before):
                if signature := signature_of(graph):
                    yield Use(graph, signature, prefix.removesuffix("/") or step.method, step, True)
        if last_pass := _last_pass(timeline, step):
            yield from _unbuilt(step, last_pass)


def _last_pass(timeline: Timeline, failed: Step) -> Step | None:
    """The pass after which a step failed over the inputs or outputs of the program it built."""
    if failed.error and COMPLAINT.search(failed.error.root.message):
        for last in timeline.children(failed.index)[-1:]:
            return last if last.kind == "pass" and not last.error else None
    return None


def _unbuilt(failed: Step, last: Step) -> Iterator[Use]:
    """A signature is renewed after each pass, or after the last; neither was seen."""
    _, program = part(failed.before, last.method)
    if last.before and last.after and not last.after.signature:
        for signature in (fitting(last.before), program and signature_of(program)):
            if signature and miscounted(last.after, signature):
                yield Use(last.after, signature, last.method, last, False)
                return


def _severity(use: Use, step: Step | None, side: Side, found: Mismatch) -> Severity | None:
    """Most of torch reads outputs by position, so a stale name for one is seldom a fault."""
    error = use.step.error
    named = error is not None and any(name in error.root.message for name in found.nodes)
    if (found.aspect, side) != ("names", "output") or named:
        return "error"
    if step is None:
        return None
    _, after = part(step.after, use.method)
    if step.kind == "pass" and after and after.signature:
        return "warning"
    # A pass on a bare GraphModule has no signature to mend.
    return None if use.earlier else "note"


def _finding(
    timeline: Timeline, use: Use, step: Step | None, severity: Severity, found: Mismatch
) -> Finding:
    prefix, _ = part(step.after if step else use.step.before, use.method)
    if step:
        message = f"{who(timeline, step)} left a graph that does not fit its signature"
    else:
        message = f"The program given to {use.step.name} does not fit its signature"
    nodes = tuple(prefix + name for name in found.nodes)
    message += f". {found.text[0].upper()}{found.text[1:]}."
    return Finding(SIGNATURE_MISMATCH.name, severity, (step or use.step).index, nodes, message)


def _test(timeline: Timeline, use: Use, side: Side) -> Test | None:
    """The test by which earlier versions of the graph show the same kind of mismatch."""
    earlier = use.earlier
    seen = mismatch(use.graph, use.signature, side)
    if seen is None:
        return cache(partial(shifted, timeline, side, earlier)) if earlier else None

    def test(graph: Graph) -> Mismatch | None:
        found = mismatch(graph, signature_of(graph) or use.signature, side)
        return found if found and found.aspect == seen.aspect else None

    return cache(test)


def _origin(timeline: Timeline, use: Use, test: Test) -> Step | None:
    """The step that turned a graph that fits into one that does not."""
    steps = leading_to(timeline, use.step) + ([] if use.given else [use.step])
    return culprit(timeline, steps, use.method, lambda old, new: test(new) and not test(old))


SIGNATURE_MISMATCH = Rule(
    name="signature-mismatch",
    test=signature_mismatch,
    manual="findings.md#signature-mismatch",
    advice="Edit the program's `graph_signature` together with its inputs and outputs.",
)
