"""Searches for a small set of groups to leave in float, so that a score reaches a target.

Groups go to float in the order of their ranking until the target is reached. Then the search steps
back, and quantizes again whatever the set does not need. A few batches screen the sets, and only
those that pass are scored on all.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

from graphscope.execute.errors import UnrunnableError
from graphscope.verify.accuracy.groups import Group
from graphscope.verify.accuracy.ranking import Span, ranked, worst_batches
from graphscope.verify.accuracy.sqnr import EXACT, noise_of
from graphscope.verify.accuracy.trials import Model, Trials

_PRICE_WITHOUT_WEIGHTS = 0.1
"""Of leaving such a group in float. One with weights of the usual size costs 1 more."""
_GROWTH = 1.15
"""A growing set is tried each time that its price has risen by this factor."""
_DOUBT_DB = 0.5
"""A set that seems to miss the target by no more is scored on all batches."""
_BLIND_DB = 3
"""If the screening batches are so much better than all, they miss a fault."""
_MOST_SCREENING = 8


@dataclass(frozen=True, eq=False)
class Point:
    in_float: tuple[Group, ...]
    """In running order."""
    score: float
    """On all the data."""


class FloatSearch:
    def __init__(
        self,
        trials: Trials,
        metric: Callable[[Model], float] | None = None,
        on_trial: Callable[[], None] = lambda: None,
    ) -> None:
        """Without a `metric`, the score is the output's SQNR. `on_trial` comes before each run."""
        self.count = 0
        self._trials = trials
        self._metric = metric
        self._on_trial = on_trial
        self._points: dict[frozenset[Group], Point] = {}
        self._alone: dict[tuple[Group, ...], float] = {}
        """The loss with only these groups quantized."""
        self._screening: list[int] = []
        """Empty if the outputs are no floats, so that only the metric can tell."""
        self._offset = 0.0
        """How much better all batches were than the screening ones, when both were last run."""
        self._float_score = EXACT if metric is None else None
        self._weighted = frozenset(group for group in trials.groups if group.weights)
        self._usual_weights = fmean([group.weights for group in self._weighted] or [1])

    def points(self, target: float) -> Iterator[Point]:
        """Yields each new set that was scored on all the data. No set has every weight in float."""
        known = len(self._points)
        for _ in self._search(target):
            yield from list(self._points.values())[known:]
            known = len(self._points)

    def best(self, target: float) -> Point | None:
        """The smallest set so far that reaches the target, or else the one that comes nearest."""
        return min(
            self._points.values(),
            key=lambda point: (-min(point.score, target), self._price(point.in_float)),
            default=None,
        )

    def point(self, in_float: Collection[Group]) -> Point:
        """Scores a set of the caller's choice. It counts for `best` like any other."""
        chosen = frozenset(in_float)
        self._score(chosen)
        return self._points[chosen]

    def float_score(self) -> float:
        """With every group in float."""
        if self._float_score is None:
            self._float_score = self._evaluate(self._trials.groups)
        return self._float_score

    def _search(self, target: float) -> Iterator[None]:
        """Yields whenever there may be a new point."""
        start = self._score(frozenset())
        yield
        goal = min(target, self.float_score())
        if start >= goal:
            return
        self._screening = self._screening or self._worst_batches(frozenset())
        screened = None
        while screened != self._screening:
            screened = list(self._screening)
            yield from self._grow(goal)
        best = self.best(goal)
        assert best is not None
        yield from self._step_back(frozenset(best.in_float), min(goal, best.score))

    def _grow(self, goal: float) -> Iterator[None]:
        """Ends early if it has added a screening batch, since the ranking no longer holds."""
        chosen: frozenset[Group] = frozenset()
        tried_at, scored_at = 0.0, 0.5
        kept_one = self._weighted or frozenset(self._trials.groups)
        for group in ranked(self._trials.groups, self._loss, self._least_price):
            if kept_one <= chosen | {group}:
                continue
            chosen |= {group}
            price = self._price(chosen)
            if price < _GROWTH * tried_at:
                continue
            tried_at = price
            # Some sets that fall short are scored too, for a caller who is interrupted.
            if price < 3 * scored_at and not self._may_reach(chosen, goal):
                continue
            scored_at = price
            score = self._score(chosen)
            yield
            if score >= goal or self._widen_screening(chosen):
                return
        self._score(chosen)
        yield

    def _step_back(self, chosen: frozenset[Group], goal: float) -> Iterator[None]:
        """Weights go first, the most harmless first. After a success, more are tried at once."""
        doubtful = [group for group in self._in_order(chosen) if not self._is_needed(group, goal)]
        doubtful.sort(key=lambda group: (not group.weights, self._loss([group])))
        count = 1
        while doubtful:
            smaller = chosen.difference(doubtful[:count])
            if self._may_reach(smaller, goal) and self._score(smaller) >= goal:
                chosen, doubtful, count = smaller, doubtful[count:], 2 * count
            elif count > 1:
                count = 1
            else:
                del doubtful[0]
            yield

    def _is_needed(self, group: Group, goal: float) -> bool:
        """Whether it misses the goal all by itself."""
        if self._metric is not None:
            return False
        return self._loss([group]) > noise_of(goal - self._offset - _BLIND_DB)

    def _may_reach(self, chosen: frozenset[Group], goal: float) -> bool:
        if self._metric is not None or chosen in self._points:
            return True
        self._begin_trial()
        return self._sqnr(chosen, self._screening) + self._offset >= goal - _DOUBT_DB

    def _score(self, chosen: frozenset[Group]) -> float:
        if chosen not in self._points:
            self._points[chosen] = Point(self._in_order(chosen), self._evaluate(chosen))
        score = self._points[chosen].score
        if self._metric is None and self._screening:
            self._offset = score - self._sqnr(chosen, self._screening)
        return score

    def _evaluate(self, chosen: Collection[Group]) -> float:
        self._begin_trial()
        if self._metric is None:
            return self._sqnr(chosen, None)
        score = self._metric(self._trials.model(chosen))
        return -math.inf if math.isnan(score) else score

    def _sqnr(self, chosen: Collection[Group], batches: Iterable[int] | None) -> float:
        ratio = self._trials.sqnr(chosen, batches)
        if ratio is None:
            raise UnrunnableError("no output of the model holds finite floats, so it has no SQNR")
        return ratio

    def _loss(self, span: Span) -> float:
        """With only these groups quantized. The SQNR is cheaper and finer than a metric."""
        key = tuple(span)
        if key in self._alone:
            return self._alone[key]
        if self._screening:
            self._begin_trial()
            ratio = self._trials.sqnr_alone(span, self._screening)
            loss = noise_of(EXACT if ratio is None else ratio)
        else:
            loss = self.float_score() - self._evaluate(set(self._trials.groups).difference(span))
        self._alone[key] = loss
        return loss

    def _worst_batches(self, chosen: frozenset[Group]) -> list[int]:
        if self._trials.sqnr(chosen) is None:
            return []
        return worst_batches(self._trials.errors(chosen))

    def _widen_screening(self, chosen: frozenset[Group]) -> bool:
        """Adds the worst batch, if the others miss a fault that it has."""
        if self._offset > -_BLIND_DB or len(self._screening) >= _MOST_SCREENING:
            return False
        worst = self._worst_batches(chosen)[0]
        if worst in self._screening:
            return False
        self._screening.append(worst)
        self._alone.clear()
        self._offset = 0.0
        return True

    def _price(self, groups: Iterable[Group]) -> float:
        """Half of a weight's price is for being one more, and half is for its size."""
        price = 0.0
        for group in groups:
            price += _PRICE_WITHOUT_WEIGHTS
            if group.weights:
                price += (1 + group.weights / self._usual_weights) / 2
        return price

    def _least_price(self, span: Span) -> float:
        """All of a span's loss may be that of its cheapest group."""
        return min(self._price([group]) for group in span)

    def _in_order(self, chosen: Collection[Group]) -> tuple[Group, ...]:
        return tuple(group for group in self._trials.groups if group in chosen)

    def _begin_trial(self) -> None:
        self._on_trial()
        self.count += 1
