"""The rule `pass-raised`: the innermost step that raised, the root cause and the node in hand."""

from collections.abc import Iterator

from graphscope.analysis.blame.search import culprit
from graphscope.analysis.facts.passes import skipped_names
from graphscope.analysis.lineage import all_ids, ids_of
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Failure, Finding, Graph, Severity, Step
from graphscope.model.step import CRASHED

_INTERRUPTS = ("KeyboardInterrupt", "SystemExit", "Terminated")
"""`graphscope record` turns SIGTERM into the last of these."""
_SHORT_CHARACTERS = 80
_QUOTED_CHARACTERS = 300


def pass_raised(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        if step.error is None or step.error.type == CRASHED or step.blockers:
            continue
        if not any(_passed_on(timeline, child) for child in timeline.children(step.index)):
            yield _finding(timeline, step, step.error)


def _passed_on(timeline: Timeline, step: Step) -> bool:
    """Whether a step's exception is what ended its parent, as it was or wrapped in another."""
    if step.error is None or step.parent is None:
        return False
    outer_error = timeline.steps[step.parent].error
    if outer_error is None or outer_error.type == CRASHED:
        return False
    last_sibling = timeline.children(step.parent)[-1]
    if step is last_sibling:
        return True
    return last_sibling.error is None and str(outer_error.root) == str(step.error.root)


def catcher_of(timeline: Timeline, step: Step) -> Step | None:
    """The step around this one that caught its exception."""
    for inner in timeline.around(step.index):
        if inner.parent is not None and not _passed_on(timeline, inner):
            return timeline.steps[inner.parent]
    return None


def _finding(timeline: Timeline, step: Step, error: Failure) -> Finding:
    path = error.node or error.root.node
    nodes = (path,) if path else ()
    if error.type in _INTERRUPTS:
        message = f"{who(timeline, step)} was stopped by {error.type}."
        return Finding(PASS_RAISED.name, "note", step.index, nodes, message)

    subject = f"The round of {step.name}" if step.kind == "round" else who(timeline, step)
    message = f"{subject} raised {quoted(error.root)}."
    if path:
        message += f" {_node_in_hand(timeline, step, path)}."
    if skipped := _skipped_before(timeline, step):
        message += f" gs.skip had skipped {listed(skipped)} before that."
    severity: Severity = "error"
    if catcher := catcher_of(timeline, step):
        message += f" {catcher.name} caught it."
        severity = "note"
    return Finding(PASS_RAISED.name, severity, step.index, nodes, message)


def _skipped_before(timeline: Timeline, failed: Step) -> list[str]:
    """The passes that were left out of its own lowering before it raised."""
    end = timeline.boundary(failed.index, "after")
    earlier = (step for step, _ in timeline.boundaries[:end] if step.skipped)
    return skipped_names(
        step for step in earlier if timeline.same_lowering(failed.index, step.index)
    )


def _node_in_hand(timeline: Timeline, step: Step, path: str) -> str:
    node = step.after.node_at(path) if step.after else None
    if node is None and step.before:
        node = step.before.node_at(path)
    target = f" ({node.target})" if node and node.operator else ""
    sentence = f"The node {path}{target} was in hand (inferred from the traceback)"
    if maker := _maker(timeline, step, path):
        sentence += f"; {maker.name} had added that node at step {maker.index}"
    return sentence


def _maker(timeline: Timeline, failed: Step, path: str) -> Step | None:
    """A verifier raises in the enclosing step, over a node that one of its passes has left."""
    ids = set(ids_of(failed.after, (path,)))
    if not ids:
        return None

    def added_it(before: Graph, after: Graph) -> bool:
        return ids <= all_ids(after) - all_ids(before)

    return culprit(timeline, timeline.children(failed.index), None, added_it)


def quoted(error: Failure) -> str:
    """Its first paragraph on one line; a long one is a sentence of its own. The step has it all."""
    paragraph = error.message.partition("\n\n")[0]
    text = " ".join(paragraph.split()).rstrip(".")
    if not text:
        return error.type
    if len(text) <= _SHORT_CHARACTERS:
        return f"{error.type}: {text}"
    more = "…" if len(text) > _QUOTED_CHARACTERS else ""
    return f"{error.type}. It said: {text[:_QUOTED_CHARACTERS]}{more}"


def _exception_type(timeline: Timeline, finding: Finding) -> str:
    """Its text would not do: that has addresses and numbers, and `source=False` leaves it out."""
    error = timeline.steps[finding.step].error
    return error.root.type if error else ""


PASS_RAISED = Rule(
    name="pass-raised",
    test=pass_raised,
    manual="findings.md#pass-raised",
    advice="Mend any earlier fault of this graph first. `step.error.traceback` shows the line.",
    can_cause_exception=False,
    reports_exceptions=True,
    variant=_exception_type,
)
