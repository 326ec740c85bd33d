"""`improve`: the search for fixes."""

import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from graphscope.analysis.facts.fixes import Topic
from graphscope.analysis.wording import listed
from graphscope.api.fix import Fix, Fixes
from graphscope.api.trace import Trace
from graphscope.model import GraphscopeError, Recording

if TYPE_CHECKING:
    from graphscope.experiments.improve.edit import Edit

_TOPICS: tuple[Topic, ...] = get_args(Topic)
_FEWEST_LOWERINGS = 2
"""One as it is, and one with a fix."""


def improve(
    program: Any,
    lower: Callable[[Any], object],
    data: Iterable[object] | None = None,
    target: float | None = None,
    metric: Callable[[Any], Any] | None = None,
    *,
    topics: str | Iterable[str] = _TOPICS,
    max_lowerings: int = 20,
    max_seconds: float = 3600,
) -> Fixes:
    """Looks for changes that make `lower(program)` better, and gives those that it has measured.

    `program` is an ExportedProgram, a dict of them by method, or an eager module. `lower` only ever
    gets copies. `data` is batches of inputs, each a tuple. `target` is the least accuracy wanted:
    dB at the output, or the value of `metric(module)`. `topics` names the gains that are wanted.
    No lowering begins past either limit. An interrupt gives the best so far.
    """
    from graphscope.experiments.improve.improve import improved
    from graphscope.experiments.improve.lowering import same_random_numbers
    from graphscope.experiments.improve.problem import checked_problem
    from graphscope.experiments.improve.search import Limits

    _check_limits(max_lowerings, max_seconds)
    limits = Limits(_checked_topics(topics), max_lowerings, max_seconds)
    with same_random_numbers():
        result = improved(checked_problem(program, lower, data, target, metric), limits)
    search = result.search
    fixes = []
    if search.fixes:
        before = _trace(search.before.analysis.recording)
        for tried in search.fixes:
            after = _trace(tried.after.analysis.recording)
            fixes.append(Fix(tried.facts, before, after, partial(_applied, tried.edit)))
    return Fixes(fixes, result.stopped, search.notes, search.lowerings)


def _trace(recording: Recording) -> Trace:
    return Trace(lambda: recording)


def _checked_topics(topics: object) -> frozenset[Topic]:
    given = (
        list(topics) if isinstance(topics, Iterable) and not isinstance(topics, str) else [topics]
    )
    if not given or any(topic not in _TOPICS for topic in given):
        raise GraphscopeError(f"topics takes some of {listed(_TOPICS)}, not {topics!r}")
    return frozenset(topic for topic in _TOPICS if topic in given)


def _check_limits(max_lowerings: object, max_seconds: object) -> None:
    if not isinstance(max_lowerings, int) or max_lowerings < _FEWEST_LOWERINGS:
        raise GraphscopeError(
            f"max_lowerings must be a whole number, {_FEWEST_LOWERINGS} or more, "
            f"not {max_lowerings!r}"
        )
    if not isinstance(max_seconds, numbers.Real) or not float(max_seconds) > 0:
        raise GraphscopeError(f"max_seconds must be a number above 0, not {max_seconds!r}")


@contextmanager
def _applied(edit: "Edit") -> Iterator[None]:
    """Warns if the block gives the fix nothing to change."""
    from graphscope.experiments.improve.edit import intercepting

    uses_before = edit.uses.count
    with intercepting(edit.intercepts):
        yield
    if edit.uses.count == uses_before:
        functions = " or ".join(dict.fromkeys(own.path for own in edit.intercepts))
        warnings.warn(
            f"graphscope: the fix changed nothing, since the block gave {functions} "
            "no model that it applies to",
            RuntimeWarning,
            stacklevel=3,
        )
