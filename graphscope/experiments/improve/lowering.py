"""One recorded run of the user's lowering, with some of its calls intercepted."""

import gc
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.figures import Figures, MethodFacts
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.capture.recorder import Recorder
from graphscope.execute.inputs import Batches
from graphscope.experiments.improve.edit import intercepting
from graphscope.experiments.improve.problem import Problem
from graphscope.experiments.improve.quantize_undone import quantize_undone
from graphscope.model import Finding
from graphscope.verify import instruments

EXECUTORCH_PROGRAM = "executorch.exir.program._program"


@dataclass(frozen=True, eq=False)
class Lowered:
    analysis: Analysis
    error: Exception | None
    """What the lowering raised."""
    managers: tuple[Any, ...]
    """What each of its calls of `to_executorch` made."""

    @property
    def figures(self) -> tuple[Figures, ...]:
        """A row for each method of each result."""
        return tuple(method.figures for method in self.analysis.methods)

    def program_of(self, method: MethodFacts) -> int | None:
        """Its position among the `managers`. None if it was not finished."""
        steps = [pte.step for pte in self.analysis.recording.ptes][: len(self.managers)]
        step = method.owner.result.step.index
        return steps.index(step) if step in steps else None

    def new_errors(self, before: "Lowered") -> list[Finding]:
        """Its findings that are errors, of a rule that gave fewer errors before."""
        had = [finding.rule for finding in before._errors]
        has = [finding.rule for finding in self._errors]
        return [error for error in self._errors if has.count(error.rule) > had.count(error.rule)]

    @property
    def _errors(self) -> list[Finding]:
        return [finding for finding in self.analysis.findings if finding.severity == "error"]


def run_lowering(problem: Problem, intercepts: Sequence[Intercept], verify: bool) -> Lowered:
    """With `verify`, it is checked on all of the batches, and timed."""
    gc.collect()  # Graphs are cyclic, so the weights of earlier lowerings would pile up.
    managers: list[Any] = []

    def keep_manager(to_executorch: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        managers.append(to_executorch(*args, **kwargs))
        return managers[-1]

    finishing = Intercept(EXECUTORCH_PROGRAM, "EdgeProgramManager.to_executorch", keep_manager)
    data = Batches(problem.batches, "data=") if verify and problem.batches else None
    recorder = Recorder(instruments(verify, profile=verify, data=data))
    program = problem.program_copy()
    raised = None
    try:
        with (
            same_random_numbers(),
            quantize_undone(),
            recorder,
            intercepting([*intercepts, finishing]),
        ):
            result = problem.lower(program)
            if not managers and hasattr(result, "to_executorch"):
                result.to_executorch()
    except Exception as error:  # noqa: BLE001 - the exception is the lowering's result
        raised = error
    return Lowered(Analysis(recorder.recording()), raised, tuple(managers))


@contextmanager
def same_random_numbers() -> Iterator[None]:
    """Puts the user's generators back. So each lowering calibrates on the same random data."""
    state = random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(state)
