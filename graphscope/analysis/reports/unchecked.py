"""The overview's notes on what `verify` did not check, from the eager model to the runtime."""

from collections import Counter
from collections.abc import Iterator

from graphscope.analysis.facts.coverage import coverage, generates_kernels
from graphscope.analysis.reports.parts import Alert
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, first_sentence, listed
from graphscope.model import Step
from graphscope.model.identity import stable_name
from graphscope.model.traits import COMPILES_FRAME, EMITS


def unchecked(timeline: Timeline) -> Iterator[Alert]:
    """Nothing for a recording without `verify`, which claims no check."""
    if all(check.kind == "types" for check in timeline.recording.checks):
        return
    yield _changing_steps(timeline)
    yield from _eager_model(timeline)
    yield from _compiled_code(timeline)
    yield from _finished_programs(timeline)
    yield from _unfinished_programs(timeline)


def _changing_steps(timeline: Timeline) -> Alert:
    checked, changing, reasons = coverage(timeline)
    sentence = f"Values were checked in {checked:,} of {counted(changing, 'changing step')}."
    detail = f"Not checked: {_with_counts(reasons, 'step')}." if reasons else ""
    return Alert("note", Cell(sentence), detail)


def _eager_model(timeline: Timeline) -> Iterator[Alert]:
    steps = []
    for check in timeline.recording.checks:
        if check.kind == "eager" and check.outcome == "not checked":
            steps.append(timeline.steps[check.step])
    if steps:
        makers = listed(list(dict.fromkeys(map(_maker, steps))))
        yield _note(f"What {makers} traced was not checked against the eager model.", steps[0])


def _maker(step: Step) -> str:
    return "torch.compile" if COMPILES_FRAME in step.traits else stable_name(step)


def _compiled_code(timeline: Timeline) -> Iterator[Alert]:
    """A frame may have kernels without a step that generates them, if they came from a cache."""
    generating = [step for step in timeline.steps if generates_kernels(step)]
    frames = [step for step in timeline.steps if COMPILES_FRAME in step.traits and step.after]
    if generating:
        yield _note("The generated kernels were not checked.", generating[0])
    elif frames:
        yield _note("The code that torch.compile's backend returned was not checked.", frames[0])


def _finished_programs(timeline: Timeline) -> Iterator[Alert]:
    of_methods = []
    for check in timeline.recording.checks:
        if check.kind == "runtime" and not check.nodes and EMITS in timeline.traits(check.step):
            of_methods.append(check)
    missed = [check for check in of_methods if check.outcome == "not checked"]
    if not missed:
        return
    reasons = Counter(check.detail or first_sentence(check.said)[0] for check in missed)
    if len(of_methods) == 1:
        (reason,) = reasons
        sentence = f"The runtime was not checked: {reason.rstrip('.')}."
        yield _note(sentence, timeline.steps[missed[0].step])
    else:
        sentence = f"The runtime was not checked for {len(missed)} of {len(of_methods)} methods."
        why = f"Not checked: {_with_counts(reasons, 'method')}."
        yield _note(sentence, timeline.steps[missed[0].step], why)


def _unfinished_programs(timeline: Timeline) -> Iterator[Alert]:
    """Delegates are run in the runtime only as parts of a finished program."""
    ran = {check.step for check in timeline.recording.checks if check.kind == "runtime"}
    finished = [index for index in ran if EMITS in timeline.traits(index)]
    missed = []
    for step in timeline.steps:
        if step.kind != "preprocess" or step.error:
            continue
        if not any(timeline.same_lowering(index, step.index) for index in finished):
            missed.append(step)
    if missed:
        sentence = f"The runtime was not checked for {counted(len(missed), 'delegate')}."
        yield _note(sentence, missed[0], "That takes a to_executorch inside the recording.")


def _with_counts(reasons: Counter[str], noun: str) -> str:
    return "; ".join(
        f"{reason.rstrip('.')} ({counted(count, noun)})" for reason, count in reasons.most_common()
    )


def _note(sentence: str, step: Step, detail: str = "") -> Alert:
    return Alert("note", Cell(sentence, step.index), detail)
