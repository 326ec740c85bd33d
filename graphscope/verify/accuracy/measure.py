"""Runs a quantized graph beside its float self, op by op, and keeps only the errors."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.analysis.quant import quant_args
from graphscope.execute.copies import UnrunnableError, WeightCopy
from graphscope.execute.inputs import Inputs, copied
from graphscope.execute.run import op_by_op, run
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Graph, Layer
from graphscope.verify.accuracy.causes import cause
from graphscope.verify.accuracy.layers import Quantized, in_float
from graphscope.verify.rounding.closeness import ordinary

EXACT = 150.0
"""Stands for no error at all, which a float32 cannot tell from this."""
_SUSPICIOUS_DB = 6
_MOST_SUSPECTS = 4


def sqnr(exact: Any, actual: Any) -> float | None:
    """Of the worst float tensor in a value; None if it has none."""
    found = []
    for old, new in zip(pytree.tree_leaves(exact), pytree.tree_leaves(actual), strict=False):
        if torch.is_tensor(old) and old.is_floating_point() and old.shape == new.shape:
            old, new = old.float(), new.float()
            if not (signal := float(torch.linalg.vector_norm(old))) < 1e4:
                kept = ordinary(old)
                old, new = old[kept].double(), new[kept].double()
                signal = float(torch.linalg.vector_norm(old))
            noise = float(torch.dist(old, new))
            ratio = 20 * math.log10(signal / noise) if signal and 0 < noise < math.inf else -EXACT
            found.append(min(ratio, EXACT) if noise else EXACT)
    return min(found, default=None)


def measure(
    graph: RunnableGraph, snapshot: Graph, layers: Sequence[Quantized], inputs: Inputs
) -> tuple[dict[str, float], list[Layer]]:
    """The accumulated SQNR of each op by its name, and the layers."""
    ends = {layer.result: layer for layer in layers}
    rounded = {at: (each, *what) for each in layers for at, what in each.rounded.items()}
    handed_on = {*ends, *(at for at, (_, role, _) in rounded.items() if role == "output")}
    waiting = {source: at for at, (_, _, source) in rounded.items()}
    total: dict[str, float] = {}
    own: dict[Quantized, float | None] = {}
    causes: dict[Quantized, str | None] = {}
    sources: dict[object, Any] = {}
    position, exact = 0, None

    def on_float_inputs(path: str, op: Op, value: Any) -> Any:
        """In this run each layer starts again from the float model's values."""
        if "/" in path:
            return value
        if position in waiting:
            sources[position] = value
        if position in rounded and not causes.get((pair := rounded[position])[0]):
            layer, role, source = pair
            given = source.value if isinstance(source, WeightCopy) else sources[source]
            causes[layer] = cause(role, given, value, _levels(snapshot, op.name))
        if position in rounded and waiting[source := rounded[position][2]] == position:
            sources.pop(source, None)
        if position in ends:
            own[ends[position]] = sqnr(exact, value)
        return exact if position in handed_on else value

    runs = (
        op_by_op(in_float(graph, layers), inputs),
        op_by_op(graph, inputs),
        op_by_op(graph, inputs, on_float_inputs),
    )
    state, varies = torch.get_rng_state(), set[int]()
    for position, op in enumerate(graph.ops):
        exact, actual = next(runs[0]), next(runs[1])
        next(runs[2])
        if op.kind == "input" or not varies.isdisjoint(op.reads):
            varies.add(position)
            if op.reads and (ratio := sqnr(exact, actual)) is not None:
                total[op.name] = ratio
    if not torch.equal(state, torch.get_rng_state()):
        raise UnrunnableError("the model draws random numbers; call eval() before the export")
    rows = {
        layer: Layer(
            tuple(graph.ops[at].name for at in layer.ops), total[name], alone, causes.get(layer)
        )
        for layer in layers
        if (name := graph.ops[layer.result].name) in total and (alone := own[layer]) is not None
    }
    return total, list(_with_suspects(graph, layers, inputs, copied(exact), rows))


def _with_suspects(
    graph: RunnableGraph,
    layers: Sequence[Quantized],
    inputs: Inputs,
    exact: Any,
    rows: dict[Quantized, Layer],
) -> Iterable[Layer]:
    """An outlier counts as signal, so a fall may show a layer late. Only a run tells who it was."""

    def output(floats: Iterable[Quantized]) -> float | None:
        return sqnr(exact, run(in_float(graph, floats), inputs).outputs)

    usual = median(row.own_sqnr for row in rows.values()) if rows else 0
    signs = {layer: usual - row.own_sqnr + 20 * bool(row.cause) for layer, row in rows.items()}
    for earlier, later in pairwise(rows):
        for layer in (later, earlier):
            signs[layer] = max(signs[layer], rows[earlier].sqnr - rows[later].sqnr)
    likeliest = sorted(signs, key=lambda layer: -signs[layer])[:_MOST_SUSPECTS]
    alone = {
        layer: ratio
        for layer in likeliest
        if signs[layer] >= _SUSPICIOUS_DB
        and (ratio := output(other for other in layers if other is not layer)) is not None
    }
    worst = sorted(alone, key=alone.__getitem__)
    for count, layer in enumerate(worst, 1):
        # With every layer in float there would be no others to compare with.
        without = output(worst[:count]) if count <= min(2, len(rows) - 1) else None
        rows[layer] = replace(rows[layer], alone=alone[layer], without=without)
    return rows.values()


def _levels(snapshot: Graph, name: str) -> int:
    args = quant_args(snapshot.by_name[name])[0]
    known = args.quant_min is not None and args.quant_max is not None
    return max((args.quant_max or 0) - (args.quant_min or 0) + 1, 2) if known else 256
