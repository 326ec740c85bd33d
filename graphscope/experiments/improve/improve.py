"""Lowers the user's program as it is, and then has each kind of search look for fixes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from graphscope.analysis.facts.fixes import Stop
from graphscope.analysis.wording import NO_STEPS
from graphscope.capture.steps.progress import Progress
from graphscope.experiments.improve.accuracy.fixes import AccuracyFixes
from graphscope.experiments.improve.lowering import Lowered
from graphscope.experiments.improve.problem import Problem, error_text
from graphscope.experiments.improve.remedies.remedies import Remedies
from graphscope.experiments.improve.search import LimitReachedError, Limits, Search, Searcher
from graphscope.model import GraphscopeError

_NOTHING = "The search ended in the first lowering, so nothing was tried."
_NO_PASS = "The search ended before it had tried any pass for delegation, size or time."
_NOT_EVERY_PASS = "The search ended before it had tried every pass for delegation, size or time."


@dataclass(frozen=True, eq=False)
class Improved:
    search: Search
    stopped: Stop


def improved(problem: Problem, limits: Limits) -> Improved:
    """An interrupt gives the fixes that have been confirmed so far."""
    with closing(Progress("lowerings", outermost=True)) as progress:
        search = Search(problem, limits, progress.show)
        try:
            _run(search)
        except LimitReachedError as reached:
            return Improved(search, reached.stop)
        except KeyboardInterrupt:
            return Improved(search, "interrupted")
    return Improved(search, "finished")


def _run(search: Search) -> None:
    topics = search.limits.topics
    accuracy = AccuracyFixes(search.problem) if "accuracy" in topics else None
    remedies = Remedies() if topics - {"accuracy"} else None
    if accuracy is None and search.problem.target is not None:
        search.note("The target was not used, since topics= leaves out accuracy.")
    _lower_as_it_is(search, [searcher for searcher in (accuracy, remedies) if searcher])
    if accuracy:
        waiting = [_NO_PASS] if remedies else []
        with search.noting_a_stop(*waiting):
            accuracy.run(search)
    if remedies:
        with search.noting_a_stop(_NOT_EVERY_PASS):
            remedies.run(search)


def _lower_as_it_is(search: Search, searchers: Sequence[Searcher]) -> None:
    search.progress("lowering the program as it is")
    with search.noting_a_stop(_NOTHING):
        search.before = search.lower([seen for kind in searchers for seen in kind.watching()])
        _require_sound(search.before)


def _require_sound(before: Lowered) -> None:
    if before.error is not None:
        raise GraphscopeError(
            f"lower(program) raised {error_text(before.error)}\n"
            "gs.improve needs a lowering that works. "
            "gs.shrink(program, lower) finds the ops at fault."
        ) from before.error
    if not before.analysis.steps:
        raise GraphscopeError(f"lower(program) lowers nothing: its trace has {NO_STEPS}")
    for check in before.analysis.recording.checks:
        if check.cause == "unused":
            raise GraphscopeError(f"data does not fit what lower(program) makes: {check.detail}")
