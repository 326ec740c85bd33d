"""What the searches for fixes share: the lowerings, their limits, the progress and the results."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from graphscope.analysis.facts.fixes import FixFacts, Stop, Topic
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.experiments.improve.edit import Edit
from graphscope.experiments.improve.lowering import Lowered, run_lowering
from graphscope.experiments.improve.problem import Problem


@dataclass(frozen=True, slots=True)
class Limits:
    topics: frozenset[Topic]
    """The gains that are wanted."""
    lowerings: int
    seconds: float


@dataclass(frozen=True, eq=False)
class Tried:
    facts: FixFacts
    edit: Edit
    after: Lowered


class LimitReachedError(Exception):
    """Leaves a search from wherever it is."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop)
        self.stop = stop


class Search:
    before: Lowered
    """The user's lowering as it is, verified and timed."""

    def __init__(
        self, problem: Problem, limits: Limits, show_progress: Callable[[int, str], None]
    ) -> None:
        self.problem = problem
        self.limits = limits
        self.lowerings = 0
        self.lowering_seconds: list[float] = []
        """What each took, with its checks."""
        self.notes: list[str] = []
        self._best: dict[bool, Tried] = {}
        self._show_progress = show_progress
        self._deadline = time.monotonic() + limits.seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def lowerings_left(self) -> int:
        return self.limits.lowerings - self.lowerings

    @property
    def fixes(self) -> list[Tried]:
        return list(self._best.values())

    def lower(self, intercepts: Sequence[Intercept], verify: bool = True) -> Lowered:
        """Raises LimitReachedError past a limit. A lowering that has begun runs to its end."""
        if self.lowerings > 0:
            self.check_limits()
        self.lowerings += 1
        start = time.monotonic()
        try:
            return run_lowering(self.problem, intercepts, verify)
        finally:
            self.lowering_seconds.append(time.monotonic() - start)

    def check_limits(self) -> None:
        if self.seconds_left <= 0:
            raise LimitReachedError("time limit")
        if self.lowerings_left <= 0:
            raise LimitReachedError("lowering limit")

    def progress(self, text: str) -> None:
        self._show_progress(self.lowerings, text)

    def note(self, sentence: str) -> None:
        """Tells the user why something was not tried, or not kept."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    @contextmanager
    def noting_a_stop(self, *sentences: str) -> Iterator[None]:
        """They become notes if a limit or an interrupt ends the block."""
        try:
            yield
        except (KeyboardInterrupt, LimitReachedError):
            for sentence in sentences:
                self.note(sentence)
            raise

    def found(self, tried: Tried) -> None:
        """It takes the place of an earlier one of its kind: for accuracy, or keeping the values."""
        self._best[tried.facts.topic == "accuracy"] = tried

    def withdraw(self, tried: Tried) -> None:
        """For one that a later measurement has refuted."""
        del self._best[tried.facts.topic == "accuracy"]


class Searcher(Protocol):
    """One kind of search."""

    def watching(self) -> Sequence[Intercept]:
        """They are in place during the `before` lowering, and only look."""

    def run(self, search: Search) -> None: ...
