"""Runs a draft as pytest would, in a child that can reach nothing outside it."""

import contextvars
import re
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from graphscope.execute.errors import StoppedError
from graphscope.execute.job import current_job
from graphscope.execute.jobs.launch import run_job
from graphscope.experiments.pass_test.draft import Draft, Part
from graphscope.experiments.shrink.fault import RootCause, root_cause

T = TypeVar("T")

_FILE = "<the test>"
_MOST_LETTERS = 200


@dataclass(frozen=True, slots=True)
class Outcome:
    part: Part | None = None
    """Where it failed. None if it passed."""
    cause: RootCause | None = None
    is_assertion: bool = False
    observed: tuple[Any, ...] = ()
    """What the observer gave, each time that the draft called `observe`."""
    line: str = ""
    """The line of the test at which it failed."""

    @property
    def passed(self) -> bool:
        return self.part is None

    @property
    def message(self) -> str:
        if self.cause is None:
            return "it passed"
        # A KeyError gives its text in quotes, with its line breaks escaped.
        first = re.split(r"\n|\\n", self.cause.message.strip())[0].strip()
        if first.startswith("'") and first.count("'") == 1:
            first = first.removeprefix("'")
        said = first or self.line
        return f"{self.cause.type_name}: {said}"[:_MOST_LETTERS] if said else self.cause.type_name


def confined(work: Callable[[], T]) -> T:
    """Raises UnrunnableError where there is no such child, and StoppedError if it crashes."""

    def in_child() -> T:
        current_job.get().confine()
        with torch.enable_grad():  # It is on in a fresh process, and off in a job.
            return work()

    return run_job(in_child)


def attempt(
    draft: Draft, observer: Callable[..., Any] | None = None, *, as_imported: bool = False
) -> Outcome:
    """The pass is the one of the lowering, unless `as_imported`: a reload may have replaced it."""
    objects = {} if as_imported else draft.header.objects
    try:
        return confined(lambda: _run(draft, objects, observer))
    except StoppedError as error:
        return Outcome(Part.BEFORE, RootCause("Stopped", None, None, str(error)))


def _run(draft: Draft, objects: Mapping[str, Any], observer: Callable[..., Any] | None) -> Outcome:
    observed = []

    def observe(*values: Any) -> None:
        assert observer is not None
        observed.append(observer(*values))

    names: dict[str, Any] = {"__name__": "test", "observe": observe}
    job = current_job.get()

    def test() -> None:
        current_job.set(job)
        exec(compile(draft.text, _FILE, "exec", dont_inherit=True), names)
        names.update(objects)
        names[draft.name]()

    try:
        contextvars.Context().run(test)
    except Exception as error:  # noqa: BLE001 - the exception is the outcome
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == _FILE]
        part = draft.part_at(lines[0]) if lines and lines[0] else Part.BEFORE
        # An assertion of torch's own, deep inside a graph's run, is an exception like any other.
        is_own = frames[-1].filename == _FILE or frames[-1].name == "assert_close"
        is_assertion = isinstance(error, AssertionError) and is_own
        line = draft.text.split("\n")[lines[0] - 1].strip() if lines and lines[0] else ""
        return Outcome(part, root_cause(error), is_assertion, tuple(observed), line)
    return Outcome(observed=tuple(observed))
