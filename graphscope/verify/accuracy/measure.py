"""Runs a quantized graph beside its float self, op by op, and keeps only the errors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.randomness import random_state
from graphscope.execute.run import op_by_op
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Graph, Layer
from graphscope.verify.accuracy.costs import with_costs
from graphscope.verify.accuracy.flow import varying
from graphscope.verify.accuracy.groups import groups_of
from graphscope.verify.accuracy.layer_causes import FirstCauses, PooledCauses
from graphscope.verify.accuracy.layers import QuantizedLayer, in_float
from graphscope.verify.accuracy.own_errors import OwnErrors
from graphscope.verify.accuracy.ranking import worst_batches
from graphscope.verify.accuracy.sqnr import EXACT, Sqnr
from graphscope.verify.accuracy.trials import Trials

_MOST_CAUSES = 8


@dataclass(frozen=True, eq=False)
class Measurement:
    output: float | None
    """The SQNR of the model's worst output."""
    by_op: dict[str, float]
    """The accumulated SQNR of each op, by its name."""
    layers: tuple[Layer, ...]
    ranked_on: int | None = None
    """How many batches the layers were ranked on, if not on all."""


def measure(
    graph: RunnableGraph,
    snapshot: Graph,
    layers: Sequence[QuantizedLayer],
    batches: Sequence[Inputs],
) -> Measurement:
    causes = FirstCauses(snapshot)
    own_errors = OwnErrors(layers, causes.look)
    errors: dict[str, Sqnr] = defaultdict(Sqnr)
    state = random_state()
    by_batch = [_run_batch(graph, layers, batch, errors, own_errors) for batch in batches]
    if not torch.equal(state, random_state()):
        raise UnrunnableError("the model draws random numbers; call eval() before the export")

    found = causes.found
    if len(batches) > 1:
        found = _over_all_batches(graph, snapshot, layers, batches, causes, own_errors)
    by_op = {name: ratio for name in errors if (ratio := errors[name].decibels) is not None}
    rows = []
    for layer in sorted(layers, key=lambda layer: layer.ops[0]):
        total = by_op.get(graph.ops[layer.result].name)
        own = own_errors.sqnr[layer].decibels
        if total is not None and own is not None:
            names = tuple(graph.ops[index].name for index in layer.ops)
            rows.append(Layer(names, total, own, found.get(layer)))
    output = by_op.get(graph.output.name)
    if output is None:
        return Measurement(output, by_op, tuple(rows))
    trials = Trials(groups_of(graph, snapshot, layers), batches, keeps_weights=False)
    worst = worst_batches(by_batch)
    ranked_on = len(worst) if len(worst) < len(batches) else None
    return Measurement(output, by_op, with_costs(trials, worst, rows, output), ranked_on)


def _over_all_batches(
    graph: RunnableGraph,
    snapshot: Graph,
    layers: Sequence[QuantizedLayer],
    batches: Sequence[Inputs],
    causes: FirstCauses,
    own_errors: OwnErrors,
) -> dict[QuantizedLayer, str]:
    """A cause that one batch shows may not hold for all. So the worst layers are run again."""

    def own_sqnr(layer: QuantizedLayer) -> float:
        ratio = own_errors.sqnr[layer].decibels
        return EXACT if ratio is None else ratio

    worst = sorted(causes.found, key=own_sqnr)[:_MOST_CAUSES]
    if not worst:
        return {}
    pooled = PooledCauses(snapshot, worst, len(batches))
    again = OwnErrors(layers, pooled.look)
    for batch in batches:
        _run_batch(graph, layers, batch, defaultdict(Sqnr), again)
    return pooled.found()


def _run_batch(
    graph: RunnableGraph,
    layers: Sequence[QuantizedLayer],
    batch: Inputs,
    errors: Mapping[str, Sqnr],
    own_errors: OwnErrors,
) -> Sqnr:
    """Adds to both kinds of errors, and gives the error of the outputs.

    Three runs go in step: in float, quantized, and with each layer on float inputs.
    """
    float_run = op_by_op(in_float(graph, layers), batch)
    quantized_run = op_by_op(graph, batch)
    layerwise_run = op_by_op(graph, batch, own_errors.tap)
    varies = varying(graph)
    exact = actual = None
    for index, op in enumerate(graph.ops):
        exact, actual = next(float_run), next(quantized_run)
        own_errors.expect(index, exact)
        next(layerwise_run)
        if varies[index] and op.reads:
            errors[op.name].add(exact, actual)
    output = Sqnr()
    output.add(exact, actual)
    return output
