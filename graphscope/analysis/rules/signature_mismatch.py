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
MismatchTest: TypeAlias = Callable[[Graph], Mismatch | None]


@dataclass(frozen=True, slots=True)
class Use:
    """A place where a graph had to fit a signature."""

    graph: Graph
    signature: Signature
    method: str | None
    step: Step
    given: bool = False
    """Whether the step was given the graph; else it left it."""
    earlier: Graph | None = None
    """The program that it was made from, if that is known."""


def signature_mismatch(timeline: Timeline) -> Iterator[Finding]:
    reported: set[object] = set()
    for use in _uses(timeline):
        for side in SIDES:
            test = _test(timeline, use, side)
            if test is None:
                continue
            lasting = test(use.graph)
            if lasting is None:
                continue
            step = _origin(timeline, use, test)
            first = lasting
            if step and (after := part(step.after, use.method).graph):
                first = test(after) or lasting
            key = (step, side, use.method or "forward") if step else lasting.text
            severity = _severity(use, step, side, first)
            if severity and key not in reported:
                reported.add(key)
                yield _finding(timeline, use, step, severity, first)


def _uses(timeline: Timeline) -> Iterator[Use]:
    """Programs at the end of a segment, those that stages are given, and those that failed."""
    for segment in segments(timeline):
        if signature := signature_of(segment.after):
            last = segment.steps[-1]
            yield Use(segment.after, signature, segment.method, last, earlier=segment.before)
    for step in timeline.steps:
        if step.parent is None and step.kind != "unattributed":
            for prefix, graph in methods(step.before):
                if signature := signature_of(graph):
                    method = prefix.removesuffix("/") or step.method
                    yield Use(graph, signature, method, step, given=True)
        if last_pass := _last_pass(timeline, step):
            yield from _unbuilt(step, last_pass)


def _last_pass(timeline: Timeline, failed: Step) -> Step | None:
    """The pass after which a step failed over the inputs or outputs of the program it built."""
    children = timeline.children(failed.index)
    if not (failed.error and children and COMPLAINT.search(failed.error.root.message)):
        return None
    last = children[-1]
    return last if last.kind == "pass" and not last.error else None


def _unbuilt(failed: Step, last: Step) -> Iterator[Use]:
    """The graph from which no program could be built, with the signature that it did not fit.

    A signature is renewed after each pass, or after the last. Neither was seen, so both are tried.
    """
    if last.before is None or last.after is None or last.after.signature:
        return
    signatures: list[Signature | None] = [fitting(last.before)]
    if program := part(failed.before, last.method).graph:
        signatures.append(signature_of(program))
    for signature in signatures:
        if signature and miscounted(last.after, signature):
            yield Use(last.after, signature, last.method, last)
            return


def _severity(use: Use, step: Step | None, side: Side, fault: Mismatch) -> Severity | None:
    """Most of torch reads outputs by position, so a stale name for one is seldom a fault."""
    error = use.step.error
    raised_over_it = error is not None and any(name in error.root.message for name in fault.nodes)
    is_output_name = side == "output" and fault.aspect == "names"
    if raised_over_it or not is_output_name:
        return "error"
    if step is None:
        return None
    after = part(step.after, use.method).graph
    if step.kind == "pass" and after and after.signature:
        return "warning"
    # A pass on a bare GraphModule has no signature to mend.
    return None if use.earlier else "note"


def _finding(
    timeline: Timeline, use: Use, step: Step | None, severity: Severity, fault: Mismatch
) -> Finding:
    if step:
        blamed, graph = step, step.after
        opening = f"{who(timeline, step)} left a graph that does not fit its signature"
    else:
        blamed, graph = use.step, use.step.before
        opening = f"The program given to {use.step.name} does not fit its signature"
    prefix = part(graph, use.method).prefix
    nodes = tuple(prefix + name for name in fault.nodes)
    message = f"{opening}. {fault.text[0].upper()}{fault.text[1:]}."
    return Finding(SIGNATURE_MISMATCH.name, severity, blamed.index, nodes, message)


def _test(timeline: Timeline, use: Use, side: Side) -> MismatchTest | None:
    """The test by which earlier versions of the graph show the same kind of mismatch."""
    seen = mismatch(use.graph, use.signature, side)
    if seen is None:
        if use.earlier is None:
            return None
        # It fits, but an input or an output may have slipped into another's role.
        return cache(partial(shifted, timeline, side, use.earlier))

    def test(graph: Graph) -> Mismatch | None:
        fault = mismatch(graph, signature_of(graph) or use.signature, side)
        return fault if fault and fault.aspect == seen.aspect else None

    return cache(test)


def _origin(timeline: Timeline, use: Use, test: MismatchTest) -> Step | None:
    """The step that turned a graph that fits into one that does not."""

    def broke_it(before: Graph, after: Graph) -> bool:
        return test(after) is not None and test(before) is None

    steps = leading_to(timeline, use.step)
    if not use.given:
        steps.append(use.step)
    return culprit(timeline, steps, use.method, broke_it)


SIGNATURE_MISMATCH = Rule(
    name="signature-mismatch",
    test=signature_mismatch,
    manual="findings.md#signature-mismatch",
    advice="Edit the program's `graph_signature` together with its inputs and outputs.",
)
