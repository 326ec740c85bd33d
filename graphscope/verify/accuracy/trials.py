"""Runs a quantized graph with some groups in float, very many times and so as cheaply as it can.

A weight is rounded once. A trial that quantizes only late ops starts from the float model's values.
"""

import copy
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from torch.utils import _pytree as pytree

from graphscope.execute.copies import WeightCopy
from graphscope.execute.inputs import Inputs
from graphscope.execute.interpreter import may_write, writes_in_place
from graphscope.execute.jobs.trusted import trusted_job
from graphscope.execute.kernels import basic
from graphscope.execute.randomness import seeded
from graphscope.execute.run import RunResult, op_by_op, run
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.verify.accuracy.groups import Group, Quantization
from graphscope.verify.accuracy.sqnr import Sqnr

Model: TypeAlias = Callable[[Inputs], tuple[Any, ...]]
"""Gives the leaves of what the graph returns."""
Values: TypeAlias = Mapping[int, Any]
"""By the position of an op."""

_STARTS = 16
"""At so many places the float model's values are kept."""
_NOT_RUN = Op("", "weight", WeightCopy(None))


class Trials:
    """Outside a job they run in this process. Any method may raise an UnrunnableError."""

    def __init__(
        self, quantization: Quantization, batches: Sequence[Inputs], keeps_weights: bool = True
    ) -> None:
        """`keeps_weights` spends as much memory as the float weights take, to save time."""
        self.groups = quantization.groups
        self.batches = batches
        self._quantization = quantization
        self._keeps_weights = keeps_weights
        self._errors: dict[tuple[frozenset[Group], int], Sqnr] = {}
        self._exact: dict[int, tuple[Any, ...]] = {}
        self._starts: dict[int, dict[int, Values]] = {}
        """For some batches, by position, the float model's values that are still needed there."""
        self._float_graph = self._graph(quantization.ops_with(self.groups))
        self._in_place = writes_in_place(self._float_graph)
        with trusted_job():
            first = run(self._float_graph, batches[0])
        self._exact[0] = first.outputs
        written = any(weight.written for weight in quantization.graph.weight_copies)
        self._has_state = written or bool(first.writes)
        self._float_model = self._model(self._float_graph)

    def sqnr(
        self, in_float: Collection[Group], batches: Iterable[int] | None = None
    ) -> float | None:
        """Of the worst output, on the batches at these positions or on all."""
        return Sqnr.pooled(self.errors(in_float, batches)).decibels

    def errors(
        self, in_float: Collection[Group], batches: Iterable[int] | None = None
    ) -> list[Sqnr]:
        """For each batch. No set is run twice on one."""
        floats = frozenset(in_float)
        positions = range(len(self.batches)) if batches is None else sorted(batches)
        if missing := [batch for batch in positions if (floats, batch) not in self._errors]:
            model = self.model(floats)
            for batch in missing:
                self._note(floats, batch, model)
        return [self._errors[floats, batch] for batch in positions]

    def sqnr_alone(self, quantized: Collection[Group], batches: Collection[int]) -> float | None:
        """With all other groups in float. It keeps values of these batches, so give few."""
        floats = frozenset(self.groups).difference(quantized)
        first_change = min(group.start for group in quantized)
        for batch in batches:
            if (floats, batch) in self._errors or self._has_state:
                continue
            starts = self._float_values(batch)
            start = max(position for position in starts if position <= first_change)
            graph = self._graph(self._ops(floats), start, self._private(starts[start]))
            self._note(floats, batch, self._model(graph))
        return self.sqnr(floats, batches)

    def model(self, in_float: Collection[Group]) -> Model:
        return self._model(self._graph(self._ops(in_float)))

    def _note(self, floats: frozenset[Group], batch: int, model: Model) -> None:
        if batch not in self._exact:
            self._exact[batch] = self._float_model(self.batches[batch])
        error = Sqnr()
        error.add(self._exact[batch], model(self.batches[batch]))
        self._errors[floats, batch] = error

    def _model(self, graph: RunnableGraph) -> Model:
        last: RunResult | None = None

        def with_state(inputs: Inputs) -> tuple[Any, ...]:
            nonlocal last
            previous = last if last is not None and last.inputs is inputs.previous else None
            with trusted_job():
                last = run(graph, inputs, previous=previous)
            return last.outputs

        def without_state(inputs: Inputs) -> tuple[Any, ...]:
            with trusted_job(), seeded():
                (outputs,) = deque(op_by_op(graph, replace(inputs, previous=None)), maxlen=1)
            return tuple(pytree.tree_leaves(outputs))

        return with_state if self._has_state else without_state

    def _ops(self, in_float: Collection[Group]) -> list[Op]:
        ops = self._quantization.ops_with(in_float)
        for index, op in self._rounded_weights.items():
            ops[index] = op
        return ops

    def _graph(self, ops: list[Op], start: int = 0, known: Values | None = None) -> RunnableGraph:
        """Runs only what the output needs. `known` has the values that are left at `start`."""
        needed = {len(ops) - 1}
        for index, op in reversed(list(enumerate(ops))):
            if known and index in known:
                ops[index] = Op(op.name, "function", basic.unchanged, (known[index],))
            elif index in needed or op.kind == "input" or (index >= start and may_write(op)):
                needed.update(op.reads)
            else:
                ops[index] = _NOT_RUN
        return replace(self._quantization.graph, ops=tuple(ops))

    @cached_property
    def _rounded_weights(self) -> dict[int, Op]:
        """Ops that hold them. A buffer that is written must be rounded in every run."""
        if not self._keeps_weights or self._has_state:
            return {}
        graph = self._quantization.graph
        written = {read for op in graph.ops if may_write(op) for read in op.reads[:1]}
        wanted = self._quantization.dequantized_weights - written
        with trusted_job(), seeded():
            values = op_by_op(graph, replace(self.batches[0], previous=None))
            return {
                index: Op(graph.ops[index].name, "weight", WeightCopy(value))
                for index, value in enumerate(values)
                if index in wanted
            }

    def _float_values(self, batch: int) -> dict[int, Values]:
        if batch in self._starts:
            return self._starts[batch]
        graph = self._float_graph
        positions = sorted(group.start for group in self.groups)
        wanted = {positions[len(positions) * part // _STARTS] for part in range(_STARTS)}
        starts: dict[int, Values] = {0: {}}
        live: dict[int, Any] = {}
        with trusted_job(), seeded():
            values = op_by_op(graph, replace(self.batches[batch], previous=None))
            for index, value in enumerate(values):
                if graph.ops[index].calls and index in graph.last_reads:
                    live[index] = value
                live = {read: live[read] for read in live if graph.last_reads[read] > index}
                if index + 1 in wanted:
                    starts[index + 1] = self._private(dict(live))
        self._starts[batch] = starts
        return starts

    def _private(self, values: Values) -> Values:
        """A deep copy keeps a view and its base in one storage."""
        return copy.deepcopy(values) if self._in_place else values
