"""The rule `export-failed`: the lines for which export refused the model, and what to do."""

from collections.abc import Iterator

from graphscope.analysis.facts.blockers import (
    all_blockers,
    in_words,
    listed,
    nodes_of,
    parts_of,
    place_of,
    retry_of,
)
from graphscope.analysis.facts.modules import line_of
from graphscope.analysis.rules.pass_raised import catcher_of, quoted
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Blocker, Edit, Failure, Finding, Retry, Step
from graphscope.model import blocker as kinds
from graphscope.model.text import shortened

_MOST_TOLD = 8
_LONGEST_LINE = 160
_LONGEST_QUESTION = 40
"""A longer one is the arithmetic of some op, which the user would not know again."""
_ADVICE = {
    kinds.VALUE: "Compute with tensors in place of the number, as `torch.where` does.",
    kinds.DATA_SIZE: "Treat every size alike, with a mask in place of the branch or the loop.",
    kinds.CONTENTS: "Do that work with torch's own ops, or in a custom op that has a fake kernel.",
    kinds.FIXED: (
        "Keep the size symbolic: use `x.shape[0]` without `len` or `int`, "
        "and slice a constant to the size in place of broadcasting against it."
    ),
    kinds.NARROWED: "Make that line treat all sizes alike, or declare only those that it takes.",
    kinds.SMALL_EXAMPLE: "Export with an example in which that size is 2 or more.",
    kinds.OUTSIDE_RANGE: "Export with an example from that range, or declare a wider one.",
    kinds.NO_FAKE_KERNEL: "Give the op a fake kernel, with `torch.library.register_fake`.",
}
_RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})
_RECURRENT_ADVICE = (
    "export follows a recurrent layer step by step, which fixes the length. "
    "Export at one length and pad to it, or export a single step and loop outside the model."
)
_NOT_ENFORCED = "A .pte does not enforce a check"
_GROUNDS = {
    kinds.BY_RANGE: (
        "The check assumes only that no integer overflows: the ops that make the value leave it "
        f"no other outcome. {_NOT_ENFORCED}."
    ),
    kinds.BY_REFUSAL: (
        "The check assumes input that the eager model takes, which raises at the other outcome. "
        f"{_NOT_ENFORCED}, and export may drop one on a float, so test such input yourself."
    ),
    kinds.EQUAL_SIZES: (
        "That uses one Dim for sizes that go together. They must then be equal, "
        "even where the eager model would broadcast or pad one."
    ),
}
_ANY_ADVICE = "Mend what the exception names. `step.error.traceback` has the calls."


def export_failed(timeline: Timeline) -> Iterator[Finding]:
    for step in timeline.steps:
        if step.blockers and step.error:
            yield _finding(timeline, step, step.error)


def _finding(timeline: Timeline, step: Step, error: Failure) -> Finding:
    blockers = all_blockers(timeline, step)
    retry = retry_of(timeline, step)
    nodes = dict.fromkeys(node for blocker in blockers for node in nodes_of(blocker))
    lines = (part.line.source for blocker in blockers for part in parts_of(blocker))
    sources = tuple(dict.fromkeys(source for source in lines if source is not None))
    sentences = [*_first(step, blockers[0], error), *_others(blockers[1:]), *_retried(retry)]
    if catcher := catcher_of(timeline, step):
        message = " ".join([*sentences, f"{catcher.name} caught it."])
        return Finding(EXPORT_FAILED.name, "note", step.index, tuple(nodes), message, sources)
    message = " ".join(sentences)
    advice = _advice(blockers, retry)
    return Finding(EXPORT_FAILED.name, "error", step.index, tuple(nodes), message, sources, advice)


def _first(step: Step, blocker: Blocker, error: Failure) -> Iterator[str]:
    if clause := in_words(blocker):
        yield f"{step.name} failed: {clause}."
    elif blocker.needed.source or blocker.needed.module:
        op = f"{blocker.needed.node} at " if blocker.needed.node else ""
        yield f"{step.name} failed: {op}{place_of(blocker.needed)} raised {quoted(error.root)}."
    else:
        yield f"{step.name} raised {quoted(error.root)}."
    yield from _details(blocker)


def _others(blockers: list[Blocker]) -> Iterator[str]:
    for blocker in blockers[:_MOST_TOLD]:
        if clause := in_words(blocker):
            yield f"Also, {clause}."
            yield from _details(blocker)
    if len(blockers) > _MOST_TOLD:
        yield f"There are {len(blockers) - _MOST_TOLD} more."


def _details(blocker: Blocker) -> Iterator[str]:
    if 0 < len(blocker.question) <= _LONGEST_QUESTION:
        yield f"It asks for `{blocker.question}`."
    for _role, line in parts_of(blocker):
        if line.source is not None and line.source.code:
            yield f"{line_of(line.source)} is `{shortened(line.source.code, _LONGEST_LINE)}`."


def _retried(retry: Retry | None) -> Iterator[str]:
    if retry is None:
        return
    if retry.eager_error:
        yield f"The eager model raises {retry.eager_error} on the example too."
    if retry.unseen and not retry.fix:
        yield f"Whether more blockers lie behind is unknown: {retry.unseen}."


def _advice(blockers: list[Blocker], retry: Retry | None) -> str:
    if retry is not None and retry.fix:
        grounds = dict.fromkeys(_GROUNDS[one.ground] for one in retry.fix if one.ground in _GROUNDS)
        edits = " ".join([*map(_edit_in_words, retry.fix), *grounds])
        return (
            f"{edits} graphscope tried this: the model exported, "
            f"and agreed with eager on {retry.agreed} inputs."
        )
    general = dict.fromkeys(map(_general_advice, blockers))
    if retry is not None and retry.eager_error:
        general = {"Make the eager model run on the example first.": None}
    advice = f"{' '.join(general)} graphscope has not tried this on your model."
    if retry is not None and retry.no_fix:
        advice += f" It found no quicker fix: {retry.no_fix}."
    return advice


def _general_advice(blocker: Blocker) -> str:
    if blocker.kind == kinds.FIXED and blocker.needed.operator.rpartition(".")[2] in _RECURRENT:
        return _RECURRENT_ADVICE
    advice = _ADVICE.get(blocker.kind, _ANY_ADVICE)
    if blocker.size is None or not blocker.equal_sizes:
        return advice
    if blocker.kind == kinds.NARROWED:
        return "Use one Dim for both sizes, if they are always equal."
    return (
        f"If {listed(blocker.equal_sizes)} goes with {blocker.size.name}, give it the same Dim. "
        f"If not, {advice[0].lower()}{advice[1:]}"
    )


def _edit_in_words(edit: Edit) -> str:
    """`source=False` leaves a check's code and line out."""
    code = edit.code or "<left out>"
    if edit.kind == kinds.CHECK:
        check = f"`{edit.code}`" if edit.code else "a `torch._check` of its condition"
        return f"Put {check} before {line_of(edit.before) or 'that line'}."
    if edit.kind == kinds.FAKE_KERNEL:
        return f"Call `{code}` first."
    if edit.kind == kinds.SHAPES:
        return f"Export with `dynamic_shapes={code}`."
    return f"Export with an example in which {edit.code or 'that size is 2'}."


def _kind_of_blocker(timeline: Timeline, finding: Finding) -> str:
    step = timeline.steps[finding.step]
    kind = step.blockers[0].kind
    return step.error.root.type if step.error and kind == kinds.RAISED else kind


EXPORT_FAILED = Rule(
    name="export-failed",
    test=export_failed,
    manual="findings.md#export-failed",
    advice="Change the line that the finding names. With `verify`, graphscope looks for a fix.",
    can_cause_exception=False,
    reports_exceptions=True,
    variant=_kind_of_blocker,
)
