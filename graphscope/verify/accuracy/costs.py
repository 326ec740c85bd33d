"""Finds out by further runs what the layers cost the model's output, and what sparing them gives.

An outlier counts as signal, so a layer's own SQNR may be at its best where it does the most harm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from graphscope.analysis.facts.accuracy import FAR_MORE_DB, HARMLESS_DB, HURT_DB, stands_out
from graphscope.model import Layer
from graphscope.verify.accuracy.groups import Group
from graphscope.verify.accuracy.ranking import Span, ranked
from graphscope.verify.accuracy.sqnr import EXACT, decibels_of, noise_of
from graphscope.verify.accuracy.trials import Trials

_MOST_TRIALS = 72
_MOST_TRIALS_IF_HARMLESS = 20
_LARGE_MODEL = 1 << 24
"""Beyond so many quantized weights, the trials must stay in proportion to the other runs."""
_TRIALS_FOR_A_BATCH = 32
_MOST_IN_FLOAT = 12
_TWO_OUTLIERS = 4
"""Each is rounded by the layer that gives it and by the one that reads it."""
_MOST_SETS = 2
"""So many sets of layers in float are run on all batches."""
_DOUBT_DB = 4
"""A sum of noises is too large by about this, since neighbours round the same tensor."""


def with_costs(
    trials: Trials, batches: Sequence[int], rows: Sequence[Layer], output: float
) -> tuple[Layer, ...]:
    """The rows, with `alone` on these batches, and with `without` and `group` for the costliest.

    `output` is the SQNR with every layer quantized.
    """
    owners = {name: group for group in trials.groups for name in group.nodes}
    groups = [owners.get(row.nodes[0]) for row in rows]
    alone, noises = _measure(trials, batches, _most_trials(trials, output))
    costliest = [group for group in dict.fromkeys(groups) if group is not None and group in alone]
    costliest.sort(key=alone.__getitem__)
    without = _spare(trials, costliest, alone, noises, output)
    spared = costliest[: max(map(costliest.index, without), default=-1) + 1]
    numbers = _numbered(spared, alone)
    measured = []
    for row, group in zip(rows, groups, strict=True):
        if group is not None and group in alone:
            row = replace(row, alone=alone[group], without=without.get(group))
            row = replace(row, group=numbers.get(group))
        measured.append(row)
    return tuple(measured)


def _most_trials(trials: Trials, output: float) -> int:
    if output >= HARMLESS_DB:
        return _MOST_TRIALS_IF_HARMLESS
    if sum(group.weights for group in trials.groups) > _LARGE_MODEL:
        return min(_TRIALS_FOR_A_BATCH * len(trials.batches), _MOST_TRIALS)
    return _MOST_TRIALS


def _measure(
    trials: Trials, batches: Sequence[int], most_trials: int
) -> tuple[dict[Group, float], dict[Group, float]]:
    """The output's SQNR for each group that was tried alone, and every group's share of noise."""
    alone: dict[Group, float] = {}
    noises: dict[Group, float] = {}

    def loss(span: Span) -> float:
        ratio = trials.sqnr_alone(span, batches)
        ratio = EXACT if ratio is None else ratio
        noises.update(dict.fromkeys(span, noise_of(ratio) / len(span)))
        if len(span) == 1:
            alone[span[0]] = ratio
        return noise_of(ratio)

    # By the noise for each group, the few trials lead straight down to the costliest.
    list(ranked(trials.groups, loss, len, most_trials))
    return alone, noises


def _spare(
    trials: Trials,
    costliest: Sequence[Group],
    alone: Mapping[Group, float],
    noises: Mapping[Group, float],
    output: float,
) -> dict[Group, float]:
    """For a few groups, the output's SQNR with it and all costlier ones in float."""
    # Some must stay quantized, for the others to stand out from.
    half = max(len(noises) // 2, _TWO_OUTLIERS)
    most = min(len(costliest), len(noises) - 1, half, _MOST_IN_FLOAT)
    expected = {}
    for count in range(1, most + 1):
        rest = (noise for group, noise in noises.items() if group not in costliest[:count])
        expected[count] = decibels_of(sum(rest))
    counts = [
        count
        for count in reversed(expected)
        if stands_out(alone[costliest[count - 1]], expected[count] + _DOUBT_DB)
    ]
    if expected and output < HURT_DB and not counts:
        enough = (count for count in expected if expected[count] >= output + FAR_MORE_DB)
        counts = [_with_partners(costliest[:most], next(enough, most), alone)]
    without = {}
    for count in counts[:_MOST_SETS]:
        last, ratio = costliest[count - 1], trials.sqnr(costliest[:count])
        if ratio is not None:
            without[last] = ratio
            if stands_out(alone[last], ratio):
                break
    return without


def _with_partners(costliest: Sequence[Group], count: int, alone: Mapping[Group, float]) -> int:
    """Raises `count` while the next group goes together with one of those before it."""
    for group in costliest[count:]:
        if not any(_go_together(group, earlier, alone) for earlier in costliest[:count]):
            break
        count += 1
    return count


def _go_together(first: Group, second: Group, alone: Mapping[Group, float]) -> bool:
    """Whether they round the same tensor, and cost the output about as much."""
    return bool(first.tensors & second.tensors) and abs(alone[first] - alone[second]) < FAR_MORE_DB


def _numbered(spared: Sequence[Group], alone: Mapping[Group, float]) -> dict[Group, int]:
    """Groups that go together get one number."""
    numbers = {group: number for number, group in enumerate(spared)}
    for first, second in combinations(spared, 2):
        if _go_together(first, second, alone):
            kept, dropped = sorted((numbers[first], numbers[second]))
            numbers = {group: kept if old == dropped else old for group, old in numbers.items()}
    return numbers
