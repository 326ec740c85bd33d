"""Leaves layers in float in the order of their own SQNR, to set the search against that."""

from bisect import bisect_left
from collections.abc import Sequence

from graphscope.model import Layer
from graphscope.verify.accuracy.float_search import Point
from graphscope.verify.accuracy.sqnr import EXACT
from graphscope.verify.accuracy.trials import Trials


def by_own_sqnr(trials: Trials, layers: Sequence[Layer], target: float) -> Point:
    """The shortest start of that order that reaches the target in dB, as bisection finds it.

    `layers` are those that were measured on the same graph. The set may hold every group.
    """
    own = {layer.nodes[0]: layer.own_sqnr for layer in layers}
    order = sorted(trials.groups, key=lambda group: own.get(group.nodes[0], EXACT))

    def point(count: int) -> Point:
        in_float = tuple(group for group in trials.groups if group in order[:count])
        ratio = trials.sqnr(in_float)
        return Point(in_float, EXACT if ratio is None else ratio)

    return point(bisect_left(range(len(order)), target, key=lambda count: point(count).score))
