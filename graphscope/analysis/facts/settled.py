"""Tells which differences of a compiled function are no more than the effect of another."""

from collections.abc import Sequence
from dataclasses import replace

from graphscope.analysis.facts.compiles import is_of_compiler
from graphscope.analysis.timeline import Timeline
from graphscope.model import Check, Step
from graphscope.model.traits import CHANGES_VALUES, GENERATES_KERNELS


def settled(timeline: Timeline, checks: Sequence[Check]) -> list[Check]:
    """The same checks, with those of a backend secondary where another answers for them.

    The passes and the function are checked apart, so this is known only after the recording.
    """
    marked = []
    wrong_backends: set[int] = set()
    for check in checks:
        if _is_wrong_function(timeline, check):
            # Wrong results come first, and they are the cause of wrong gradients.
            is_repeated = check.step in wrong_backends
            wrong_backends.add(check.step)
            if is_repeated or _is_answered(timeline, check.step, checks):
                check = replace(check, secondary=True)
        marked.append(check)
    return marked


def steps_of_backend(timeline: Timeline, index: int) -> list[Step]:
    """Its own step and those inside it."""
    return [step for step in timeline.steps if timeline.steps[index] in timeline.around(step.index)]


def checks_in_backend(timeline: Timeline, index: int, checks: Sequence[Check]) -> list[Check]:
    """All but those of the function that it returned."""
    inside = {step.index for step in steps_of_backend(timeline, index)}
    of_steps = (check for check in checks if check.step in inside and not check.secondary)
    return [check for check in of_steps if check.step != index or check.kind != "final"]


def _is_wrong_function(timeline: Timeline, check: Check) -> bool:
    if check.kind != "final" or check.outcome != "differs":
        return False
    is_of_kernels = GENERATES_KERNELS in timeline.traits(check.step)
    return is_of_compiler(timeline, check.step) and not is_of_kernels


def _is_answered(timeline: Timeline, index: int, checks: Sequence[Check]) -> bool:
    """Whether some step has a finding of its own, or is meant to change the values."""
    if any(CHANGES_VALUES in step.traits for step in steps_of_backend(timeline, index)):
        return True
    inside = checks_in_backend(timeline, index, checks)
    return any(check.outcome in ("differs", "quantized") for check in inside)
