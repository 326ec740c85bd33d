"""The rule `pass-raised`: the innermost step that raised, the root cause and the node in hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.rules.kin import all_ids, grew_from, ids_of, origins
from graphscope.analysis.rules.wording import who
from graphscope.analysis.timeline import Timeline
from graphscope.model import Failure, Finding, Graph, Severity, Step

RULE = "pass-raised"
INTERRUPTS = ("KeyboardInterrupt", "SystemExit")
QUOTED_CHARACTERS = 300


def pass_raised(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        if step.error and not any(_passed_on(timeline, s) for s in timeline.children(step.index)):
            yield _finding(timeline, step, step.error)


def with_earlier_fault(timeline: Timeline, raised: Finding, found: Sequence[Finding]) -> Finding:
    """Points from an exception to the fault that its graph already had, if there is one."""
    failed = timeline.steps[raised.step]
    around = (failed, *timeline.ancestors(failed.index))
    graph = next((step.before for step in around if step.before), None)
    ended = {step.index for step in timeline.steps[: failed.index]}
    ended |= {s.index for s in timeline.steps if failed in timeline.ancestors(s.index)}
    suspects = [
        finding
        for finding in found
        if finding.step in ended | {failed.index}
        and finding.severity != "note"
        and finding.rule not in (RULE, "not-delegated")
        and grew_from(timeline, graph, _graph_of(timeline.steps[finding.step], failed))
    ]
    if raised.severity != "error" or not suspects:
        return raised

    def rank(finding: Finding) -> tuple[bool, bool, int]:
        step = timeline.steps[finding.step]
        marked = set(ids_of(step.after, finding.nodes) if step.after else ())
        on_its_nodes = bool(origins(timeline, all_ids(graph), marked)) if marked else False
        return finding.severity == "error", on_its_nodes, finding.step

    cause = max(suspects, key=rank)
    pointer = f"A fault from step {cause.step} ({cause.rule}) may be the cause: {cause.message}"
    return replace(raised, message=f"{raised.message} {pointer}")


def _graph_of(step: Step, failed: Step) -> Graph | None:
    return step.before if step.index >= failed.index else step.after or step.before


def _passed_on(timeline: Timeline, step: Step) -> bool:
    """Whether a step's exception is what ended its parent, as it was or wrapped in another."""
    outer = timeline.steps[step.parent].error if step.parent is not None else None
    if step.error is None or outer is None:
        return False
    last = timeline.children(step.parent)[-1]
    return step is last or (last.error is None and str(outer.root) == str(step.error.root))


def _finding(timeline: Timeline, step: Step, error: Failure) -> Finding:
    around = [step, *timeline.ancestors(step.index)]
    catcher = next((s for s in around[:-1] if not _passed_on(timeline, s)), None)
    node = error.node or error.root.node
    subject = f"The round of {step.name}" if step.kind == "round" else who(timeline, step)
    message = f"{subject} raised {_quoted(error.root)}"
    if node:
        located = next(filter(None, (g.locate(node) for g in (step.after, step.before) if g)), None)
        target = f" ({located[1].target})" if located and located[1].operator else ""
        message += f", with the node {node}{target} in hand (inferred from the traceback)"
        if maker := _maker(timeline, step, node):
            message += f"; {maker.name} had added that node at step {maker.index}"
    severity: Severity = "error"
    if error.type in INTERRUPTS:
        message, severity = f"{who(timeline, step)} was stopped by {error.type}", "note"
    elif catcher and catcher.parent is not None:
        message, severity = f"{message}; {timeline.steps[catcher.parent].name} caught it", "note"
    return Finding(RULE, severity, step.index, (node,) if node else (), f"{message}.")


def _maker(timeline: Timeline, failed: Step, path: str) -> Step | None:
    """A verifier raises in the enclosing step, over a node that one of its passes has left."""
    ids = set(ids_of(failed.after, (path,)) if failed.after else ())
    for child in reversed(timeline.children(failed.index) if ids else ()):
        if child.before is not child.after and ids <= all_ids(child.after) - all_ids(child.before):
            return child
    return None


def _quoted(error: Failure) -> str:
    """Its first paragraph, on one line; the whole message stays on the step."""
    text = " ".join(str(error).split("\n\n")[0].split()).rstrip(".")
    return text if len(text) <= QUOTED_CHARACTERS else f"{text[:QUOTED_CHARACTERS]}…"
