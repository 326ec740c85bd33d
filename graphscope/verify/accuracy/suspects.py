"""Finds out by further runs what the most suspicious layers cost the model's output.

An outlier counts as signal, so the SQNR may fall one layer late. Only a run tells which it was.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import Any

from graphscope.execute.inputs import Inputs
from graphscope.execute.run import run
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Layer
from graphscope.verify.accuracy.layers import QuantizedLayer, in_float
from graphscope.verify.accuracy.sqnr import Sqnr

_SUSPICIOUS_DB = 6
_KNOWN_CAUSE_DB = 20
"""What a cause that shows in a layer's values adds to the suspicion."""
_MOST_SUSPECTS = 4
_MOST_LEFT_IN_FLOAT = 2


def with_suspects(
    graph: RunnableGraph,
    layers: Sequence[QuantizedLayer],
    batches: Sequence[Inputs],
    exact: Sequence[Any],
    rows: Mapping[QuantizedLayer, Layer],
) -> tuple[Layer, ...]:
    """The rows, with `alone` and `without` for the suspects. `exact` has the float outputs."""

    def output_sqnr(floats: Iterable[QuantizedLayer]) -> float | None:
        mixed, ratio = in_float(graph, floats), Sqnr()
        for batch, outputs in zip(batches, exact, strict=True):
            ratio.add(outputs, run(mixed, batch).outputs)
        return ratio.decibels

    alone = {}
    for suspect in _suspects(rows):
        ratio = output_sqnr(layer for layer in layers if layer is not suspect)
        if ratio is not None:
            alone[suspect] = ratio
    worst_first = sorted(alone, key=lambda layer: alone[layer])
    # With every layer in float there would be no others to compare with.
    most_in_float = min(_MOST_LEFT_IN_FLOAT, len(rows) - 1)
    confirmed = dict(rows)
    for count, suspect in enumerate(worst_first, 1):
        without = output_sqnr(worst_first[:count]) if count <= most_in_float else None
        confirmed[suspect] = replace(rows[suspect], alone=alone[suspect], without=without)
    return tuple(confirmed.values())


def _suspects(rows: Mapping[QuantizedLayer, Layer]) -> list[QuantizedLayer]:
    """The likeliest first. Suspicion is in decibels."""
    if not rows:
        return []
    usual = median(row.own_sqnr for row in rows.values())
    suspicion = {}
    for layer, row in rows.items():
        suspicion[layer] = usual - row.own_sqnr
        if row.cause is not None:
            suspicion[layer] += _KNOWN_CAUSE_DB
    for earlier, later in pairwise(rows):
        fall = rows[earlier].sqnr - rows[later].sqnr
        suspicion[earlier] = max(suspicion[earlier], fall)
        suspicion[later] = max(suspicion[later], fall)
    likeliest = sorted(suspicion, key=lambda layer: -suspicion[layer])[:_MOST_SUSPECTS]
    return [layer for layer in likeliest if suspicion[layer] >= _SUSPICIOUS_DB]
