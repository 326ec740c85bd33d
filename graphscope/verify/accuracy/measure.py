"""Runs a quantized graph beside its float self, op by op, and keeps only the errors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.analysis.quant import quant_args
from graphscope.execute.copies import WeightCopy
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, copied
from graphscope.execute.randomness import random_state
from graphscope.execute.run import op_by_op
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Graph, Layer
from graphscope.verify.accuracy.causes import Grid, cause
from graphscope.verify.accuracy.layers import QuantizedLayer, in_float
from graphscope.verify.accuracy.sqnr import Sqnr
from graphscope.verify.accuracy.suspects import with_suspects

_INT8_LEVELS = 256


@dataclass(frozen=True, eq=False)
class Measurement:
    output: float | None
    """The SQNR of the model's worst output."""
    by_op: dict[str, float]
    """The accumulated SQNR of each op, by its name."""
    layers: tuple[Layer, ...]


def measure(
    graph: RunnableGraph,
    snapshot: Graph,
    layers: Sequence[QuantizedLayer],
    batches: Sequence[Inputs],
) -> Measurement:
    own_errors = _OwnErrors(snapshot, layers)
    errors: dict[str, Sqnr] = defaultdict(Sqnr)
    state = random_state()
    exact = tuple(_run_batch(graph, layers, batch, errors, own_errors) for batch in batches)
    if not torch.equal(state, random_state()):
        raise UnrunnableError("the model draws random numbers; call eval() before the export")

    by_op = {name: ratio for name in errors if (ratio := errors[name].decibels) is not None}
    rows = {}
    for layer in sorted(layers, key=lambda layer: layer.ops[0]):
        total = by_op.get(graph.ops[layer.result].name)
        own = own_errors.sqnr[layer].decibels
        if total is not None and own is not None:
            names = tuple(graph.ops[index].name for index in layer.ops)
            rows[layer] = Layer(names, total, own, own_errors.causes.get(layer))
    confirmed = with_suspects(graph, layers, batches, exact, rows)
    return Measurement(by_op.get(graph.output.name), by_op, confirmed)


def _run_batch(
    graph: RunnableGraph,
    layers: Sequence[QuantizedLayer],
    batch: Inputs,
    errors: Mapping[str, Sqnr],
    own_errors: "_OwnErrors",
) -> tuple[Any, ...]:
    """Adds to both kinds of errors, and gives the float model's outputs.

    Three runs go in step: in float, quantized, and with each layer on float inputs.
    """
    float_run = op_by_op(in_float(graph, layers), batch)
    quantized_run = op_by_op(graph, batch)
    layerwise_run = op_by_op(graph, batch, own_errors.tap)
    varying: set[int] = set()
    exact = None
    for index, op in enumerate(graph.ops):
        exact, actual = next(float_run), next(quantized_run)
        own_errors.expect(index, exact)
        next(layerwise_run)
        if op.kind == "input":
            varying.add(index)
        elif not varying.isdisjoint(op.reads):
            varying.add(index)
            errors[op.name].add(exact, actual)
    return tuple(pytree.tree_leaves(copied(exact)))


class _OwnErrors:
    """Taps a run so that each layer starts again from the float model's values."""

    def __init__(self, snapshot: Graph, layers: Sequence[QuantizedLayer]) -> None:
        self.sqnr: dict[QuantizedLayer, Sqnr] = defaultdict(Sqnr)
        self.causes: dict[QuantizedLayer, str | None] = {}
        self._snapshot = snapshot
        self._ending_at = {layer.result: layer for layer in layers}
        self._rounding_at = {index: layer for layer in layers for index in layer.rounded}
        self._last_use: dict[object, int] = {}
        """For each op whose float value is rounded, the last dequantize that gives it back."""
        for index, layer in sorted(self._rounding_at.items()):
            self._last_use[layer.rounded[index].source] = index
        self._unrounded: dict[object, Any] = {}
        """The values of those ops, until then."""
        self._index = 0
        self._exact: Any = None

    def expect(self, index: int, exact: Any) -> None:
        """Says which op comes next, and what it gives in the float model."""
        self._index, self._exact = index, exact

    def tap(self, path: str, op: Op, value: Any) -> Any:
        if path != op.name:  # It is inside a branch.
            return value
        index = self._index
        if index in self._last_use:
            self._unrounded[index] = value
        ends_layer = index in self._ending_at
        if ends_layer:
            self.sqnr[self._ending_at[index]].add(self._exact, value)
        if (layer := self._rounding_at.get(index)) is not None:
            self._look_for_cause(layer, op, value)
            ends_layer = ends_layer or layer.rounded[index].role == "output"
        return self._exact if ends_layer else value

    def _look_for_cause(self, layer: QuantizedLayer, op: Op, value: torch.Tensor) -> None:
        rounded = layer.rounded[self._index]
        source = rounded.source
        if self.causes.get(layer) is None and not rounded.moved:
            given = source.value if isinstance(source, WeightCopy) else self._unrounded[source]
            self.causes[layer] = cause(rounded.role, given, value, self._grid(op))
        if self._last_use[source] == self._index:
            self._unrounded.pop(source, None)

    def _grid(self, dequantize: Op) -> Grid:
        args = quant_args(self._snapshot.by_name[dequantize.name])[0]
        levels = _INT8_LEVELS
        if args.quant_min is not None and args.quant_max is not None:
            levels = max(args.quant_max - args.quant_min + 1, 2)
        return Grid(levels, has_one_scale=args.granularity == "tensor")
