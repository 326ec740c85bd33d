"""The rule `pass-raised`: the innermost step that raised, the root cause and the node in hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.blame.search import culprit
from graphscope.analysis.lineage import all_ids, ancestors, ids_of
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Failure, Finding, Severity, Step
from graphscope.model.step import CRASHED

RULE = "pass-raised"
HARMLESS = (RULE, "not-delegated", "quant-loss", "stored-twice")
"""The rules whose findings never make a later step raise."""
INTERRUPTS = ("KeyboardInterrupt", "SystemExit")
SHORT_CHARACTERS = 80
QUOTED_CHARACTERS = 300


def pass_raised(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        innermost = not any(_passed_on(timeline, s) for s in timeline.children(step.index))
        if step.error and step.error.type != CRASHED and innermost:
            yield _finding(timeline, step, step.error)


def with_earlier_fault(timeline: Timeline, raised: Finding, found: Sequence[Finding]) -> Finding:
    """Points from an exception to the fault that its graph already had, if there is one."""
    around = timeline.around(raised.step)
    given = all_ids(next((step.before for step in around if step.before), None))
    sources = ancestors(given, timeline.lineage)

    def precedes(finding: Finding) -> bool:
        inside = around[0] in timeline.around(finding.step)
        return inside or timeline.follows(raised.step, finding.step)

    def rank(finding: Finding) -> tuple[bool, bool, int]:
        marked = ids_of(timeline.steps[finding.step].after, finding.nodes)
        return finding.severity == "error", not sources.isdisjoint(marked), finding.step

    faults = [f for f in found if f.severity != "note" and f.rule not in HARMLESS]
    if raised.severity != "error" or not (suspects := list(filter(precedes, faults))):
        return raised
    cause = max(suspects, key=rank)
    pointer = f"A fault from step {cause.step} ({cause.rule}) may be the cause: {cause.message}"
    return replace(raised, message=f"{raised.message} {pointer}")


def _passed_on(timeline: Timeline, step: Step) -> bool:
    """Whether a step's exception is what ended its parent, as it was or wrapped in another."""
    outer = timeline.steps[step.parent].error if step.parent is not None else None
    if step.error is None or outer is None or outer.type == CRASHED:
        return False
    last = timeline.children(step.parent)[-1]
    return step is last or (last.error is None and str(outer.root) == str(step.error.root))


def _finding(timeline: Timeline, step: Step, error: Failure) -> Finding:
    around = timeline.around(step.index)
    catcher = next((s for s in around[:-1] if not _passed_on(timeline, s)), None)
    node = error.node or error.root.node
    subject = f"The round of {step.name}" if step.kind == "round" else who(timeline, step)
    message = f"{subject} raised {_quoted(error.root)}"
    if node:
        located = next(filter(None, (g.locate(node) for g in (step.after, step.before) if g)), None)
        target = f" ({located[1].target})" if located and located[1].operator else ""
        message += f". The node {node}{target} was in hand (inferred from the traceback)"
        if maker := _maker(timeline, step, node):
            message += f"; {maker.name} had added that node at step {maker.index}"
    severity: Severity = "error"
    if error.type in INTERRUPTS:
        message, severity = f"{who(timeline, step)} was stopped by {error.type}", "note"
    elif catcher and catcher.parent is not None:
        message, severity = f"{message}. {timeline.steps[catcher.parent].name} caught it", "note"
    return Finding(RULE, severity, step.index, (node,) if node else (), f"{message}.")


def _maker(timeline: Timeline, failed: Step, path: str) -> Step | None:
    """A verifier raises in the enclosing step, over a node that one of its passes has left."""
    ids = set(ids_of(failed.after, (path,)))
    children = timeline.children(failed.index) if ids else ()
    return culprit(timeline, children, None, lambda old, new: ids <= all_ids(new) - all_ids(old))


def _quoted(error: Failure) -> str:
    """Its first paragraph on one line; a long one is a sentence of its own. The step has it all."""
    text = " ".join(error.message.split("\n\n")[0].split()).rstrip(".")
    if len(text) <= SHORT_CHARACTERS:
        return f"{error.type}: {text}" if text else error.type
    more = "…" if len(text) > QUOTED_CHARACTERS else ""
    return f"{error.type}. It said: {text[:QUOTED_CHARACTERS]}{more}"
