"""The notes on what could not be checked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from graphscope.analysis.rules.values_changed.words import note, runtime_of
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, who
from graphscope.model import Check, Finding


def not_checked(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    in_pytorch = [check for check in checks if check.kind == "values"]
    in_runtime = [check for check in checks if check.kind == "runtime"]
    yield from _not_checked(timeline, in_pytorch, "later step")
    yield from _not_checked(timeline, in_runtime, "other part")


def _not_checked(timeline: Timeline, checks: list[Check], others_are: str) -> Iterator[Finding]:
    """One note for each outermost stage, or run of passes outside any, on its first such check."""
    first_steps = _first_steps_of_stages(timeline)
    groups: dict[int, list[Check]] = defaultdict(list)
    for check in checks:
        if check.outcome == "not checked":
            groups[first_steps[check.step]].append(check)
    for first, *others in groups.values():
        if first.kind == "runtime":
            what = f"{runtime_of(timeline, first)} was not checked for"
        else:
            culprit = who(timeline, timeline.steps[first.step])
            what = f"{culprit} was not checked for changed values:"
        message = f"{what} {first.description.rstrip('.')}."
        if others:
            message += f" {counted(len(others), others_are)} could not be checked either."
        yield note(first, message)


def _first_steps_of_stages(timeline: Timeline) -> list[int]:
    """For each step, where its outermost stage or its run of passes begins."""
    first_steps = []
    first = timeline.steps[0]
    for step in timeline.steps:
        goes_on = step.parent is not None or first.kind == step.kind == "pass"
        if not goes_on:
            first = step
        first_steps.append(first.index)
    return first_steps
