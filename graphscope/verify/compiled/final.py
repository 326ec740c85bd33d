"""Compares the function that a backend returned with Dynamo's graph, run eagerly."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.analysis.facts.compiles import GRADIENTS, OTHER_VALUES
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.job import current_job
from graphscope.execute.jobs import deadlines
from graphscope.model import Check
from graphscope.verify.compiled.arguments import Arguments
from graphscope.verify.compiled.dropout import judge_runs
from graphscope.verify.compiled.effects import (
    EVERY_OUTPUT,
    Effect,
    Effects,
    NoGradientError,
    effects_of,
)
from graphscope.verify.compiled.graph_copy import GraphCopy, failure
from graphscope.verify.compiled.kernels import Generated, calls_in, check_kernels
from graphscope.verify.compiled.launch import run_confined
from graphscope.verify.compiled.other_inputs import Trial
from graphscope.verify.compiled.verdict import not_checked

KERNELS = "its kernels"
_COMPILED = "the compiled function"
_NOT_A_NUMBER = "the eager results are NaN on these values, which were made up"


@dataclass(eq=False)
class Compiled:
    step: int
    """The backend's."""
    graph: GraphCopy
    """As Dynamo gave it to the backend."""
    function: Callable[..., Any]
    trials: Sequence[Trial]
    """The example is the first."""
    generated: list[Generated] = field(default_factory=list)

    def __call__(self, *inputs: Any) -> Any:
        current_job.get().note(_COMPILED, in_loop=False)
        try:
            return self.function(*inputs)
        except Exception as error:  # noqa: BLE001 - a backend's function may raise anything
            raise failure(f"{_COMPILED} raised an exception in the check", error) from None


def check_compiled(compiled: Compiled, part: str) -> list[Check]:
    """The function's check on each trial, up to one that differs, and those of its kernels."""
    checks: list[Check] = []
    time_limit = None
    for trial in compiled.trials:
        began = time.monotonic()
        owed = Check(compiled.step, "final", "not checked", part=part, inputs=trial.words)
        try:
            compiled.graph.require_local()
            work = partial(_compare, owed, compiled, trial)
            checks += run_confined(work, trial.example.tensors, time_limit)
        except UnrunnableError as error:
            check = not_checked(owed, error)
            # The user's own call is on the example, so a crash there may come of the fork alone.
            if trial is compiled.trials[0]:
                return [check, *_for_kernels(check, compiled)]
            if isinstance(error, StoppedError) and error.node == _COMPILED:
                check = replace(owed, outcome="differs", detail=f"it {error.ending}", refused=True)
            checks.append(check)
        if any(check.outcome == "differs" for check in checks):
            break
        time_limit = time_limit or deadlines.after_run(time.monotonic() - began)
    return checks


def _for_kernels(check: Check, compiled: Compiled) -> Iterator[Check]:
    """What holds for the whole function holds for its kernels."""
    for generated in compiled.generated:
        if generated.is_backward == (check.part == GRADIENTS):
            yield replace(check, step=generated.step, part=KERNELS)


def _compare(owed: Check, compiled: Compiled, trial: Trial) -> list[Check]:
    arguments = trial.arguments()
    reference = partial(_run, compiled.graph, arguments, owed.part)
    run = partial(_run, compiled, arguments, owed.part)
    is_made_up = trial.words == OTHER_VALUES
    if is_made_up:
        # A function may keep what its first call gave.
        _run(compiled, trial.example, owed.part, None)
    try:
        verdict = judge_runs(owed, reference, run, modes=arguments.modes)
    except NoGradientError as error:
        reference(None)  # It raises if the eager results have none either.
        detached = compiled.graph.differentiable_results[0].name
        return [replace(owed, outcome="differs", detail=error.reason, refused=True, first=detached)]
    if is_made_up and verdict.wrong and _has_nan(reference(None)):
        raise UnrunnableError(_NOT_A_NUMBER)
    check = verdict.check
    if check.outcome == "same":
        return [check, *_for_kernels(check, compiled)]
    if verdict.wrong:
        check = replace(check, first=_maker(compiled.graph, verdict.wrong[0]))
    checks = [check]
    for called in calls_in(partial(run, None), compiled.generated):
        of_kernels = replace(owed, step=called.generated.step, part=KERNELS)
        try:
            checks.append(check_kernels(of_kernels, called))
        except UnrunnableError as error:
            checks.append(not_checked(of_kernels, error))
    return checks


def _run(
    function: Callable[..., Any], arguments: Arguments, part: str, mode: TorchDispatchMode | None
) -> Effects:
    if part != GRADIENTS:
        return effects_of(function, arguments, mode)
    effects = effects_of(function, arguments, mode, differentiated=EVERY_OUTPUT)
    return {effect: value for effect, value in effects.items() if effect.kind == "gradient"}


def _has_nan(effects: Effects) -> bool:
    """Whether some result has one. An input that is not written to may hold anything."""
    results = (value for effect, value in effects.items() if effect.kind != "write")
    return any(torch.is_tensor(value) and bool(value.isnan().any()) for value in results)


def _maker(graph: GraphCopy, effect: Effect) -> str | None:
    """The node of Dynamo's graph that an effect is about."""
    if effect.kind == "state":
        return None
    nodes = graph.results if effect.kind == "output" else graph.placeholders
    node = nodes[effect.position]
    return node.name if isinstance(node, fx.Node) else None
