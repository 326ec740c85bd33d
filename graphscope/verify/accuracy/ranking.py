"""Ranks groups by what each costs the output when it alone is quantized.

From the float model's side, one harmful group cannot hide another, and every group that rounds an
outlier shows it. Whole spans of groups are tried first, and only the costly ones are split.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeAlias

from graphscope.verify.accuracy.groups import Group
from graphscope.verify.accuracy.sqnr import Sqnr

Span: TypeAlias = Sequence[Group]

_PARTS = 4
_BATCHES_FOR_ONE = 16
_MOST_BATCHES = 4


@dataclass(frozen=True, order=True)
class _Tried:
    order: float
    number: int
    span: Span = field(compare=False)


def ranked(
    groups: Span,
    loss: Callable[[Span], float],
    price: Callable[[Span], float],
    most_trials: float = math.inf,
) -> Iterator[Group]:
    """Yields the groups with the most `loss` for their `price` first, and tries no more than that.

    `loss` is that of the output with only these groups quantized. Once `most_trials` spans are
    tried, no more are split, and their groups are left out.
    """
    waiting: list[_Tried] = []
    trials = 0

    def try_parts(span: Span) -> None:
        nonlocal trials
        count = min(_PARTS, len(span))
        for first, last in pairwise(len(span) * part // count for part in range(count + 1)):
            part = span[first:last]
            heapq.heappush(waiting, _Tried(-loss(part) / price(part), trials, part))
            trials += 1

    if groups:
        try_parts(groups)
    while waiting:
        span = heapq.heappop(waiting).span
        if len(span) == 1:
            yield span[0]
        elif trials < most_trials:
            try_parts(span)


def worst_batches(errors: Sequence[Sqnr]) -> list[int]:
    """The positions of the few on which groups are ranked: those with most of the noise."""
    whole = Sqnr.pooled(errors)
    count = min(max(len(errors) // _BATCHES_FOR_ONE, 1), _MOST_BATCHES)
    return sorted(range(len(errors)), key=lambda batch: errors[batch].within(whole))[:count]
