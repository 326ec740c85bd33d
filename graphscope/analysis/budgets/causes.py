"""Finds the modules behind the change of a figure: those whose cost moved most."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from graphscope.analysis.budgets import costs
from graphscope.analysis.budgets.costs import Costs, Place
from graphscope.analysis.budgets.steps import MethodSteps
from graphscope.analysis.facts.modules import repeated, starred
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import grouped

_LEAST_SHARE = 0.1
_NAMED = 2

T = TypeVar("T")
Repeats: TypeAlias = list[Place]
"""One module, or the same module of several layers."""


@dataclass(frozen=True, slots=True)
class Cause:
    costs: Callable[[MethodFacts, MethodFacts], Costs]
    steps: Callable[[MethodSteps, Sequence[Place]], set[int]]
    """Those at which the cost of these places was seen to begin to differ."""


def costlier(own: Costs, other: Costs) -> list[Repeats]:
    """The places that cost more than in `other`, those with the greatest excess first."""
    excess = {place: cost - other.get(place, 0) for place, cost in own.items()}
    places = (place for place in excess if excess[place] > 0)
    repeats = grouped(places, lambda place: (starred(place.module), place.what))
    largest = _largest(repeats, lambda alike: sum(excess[place] for place in alike))
    return [_largest(alike, excess.__getitem__) for alike in largest]


def _largest(items: Sequence[T], size: Callable[[T], float]) -> list[T]:
    """The largest first, without those that are small beside it."""
    least = _LEAST_SHARE * max(map(size, items), default=0)
    return sorted((item for item in items if size(item) >= least), key=size, reverse=True)


def places_in_words(found: Sequence[Repeats]) -> str | None:
    names = [alike[0].what or repeated(place.module for place in alike) for alike in found[:_NAMED]]
    if len(found) > _NAMED:
        return f"{', '.join(names)} and {len(found) - _NAMED} more"
    return ", ".join(names) or None


STORED = Cause(costs.stored_bytes, MethodSteps.behind_bytes)
LIVE = Cause(costs.live_bytes, MethodSteps.behind_ram)
SPLITS = Cause(costs.splits, MethodSteps.behind_delegation)
LEFT_OUT = Cause(costs.ops_left_out, MethodSteps.behind_delegation)
NOISE = Cause(costs.noise, MethodSteps.behind_noise)
