"""What one method takes: fits the user's batches to that, and makes other calls up."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import torch

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.execute.inputs import Inputs, arguments, dense_like, dim_order, fit
from graphscope.execute.parameters import Parameters
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import LiftedWeights
from graphscope.verify.calls import made_up
from graphscope.verify.calls.sizes import Guard, Point, Sizes

SECOND_CALL = "a second call"
_CALLS_IN_A_ROW = (SECOND_CALL, "a third call")
_MOST_DOUBTED = 3
_MOST_NAMED = 3


class InputForm:
    """It keeps no weight, and no live graph."""

    def __init__(
        self, graph: RunnableGraph, live: LiveGraph, parameters: Parameters, example: Inputs
    ) -> None:
        """Raises UnrunnableError if the example does not fit."""
        self._parameters = parameters
        self._inputs = RunnableGraph(graph.inputs, LiftedWeights({}, ()))
        self._example = arguments(graph, example)
        placeholders = {node.name: node for node in live.graph.find_nodes(op="placeholder")}
        nodes = [placeholders[op.name] for op in graph.inputs]
        ranges = getattr(live.program or live.module, "range_constraints", {})
        self._sizes = Sizes(nodes, ranges, self._example)
        self._constants = {
            position: node.meta["val"]
            for position, node in enumerate(nodes)
            if isinstance(node.meta.get("val"), int | float | str)
        }
        """The arguments that export took for constants."""

    def fitted(self, batch: Inputs) -> Inputs | None:
        """With one value for each input, or None if the batch is not for this method."""
        bound = self._parameters.bound(batch)
        return bound if bound is not None and self._keeps_constants(bound) else None

    def fitted_first_rows(self, batch: Inputs) -> Inputs | None:
        """As `fitted`, for the batch cut to the example's size. A calibration's is often larger."""
        for reading in self._parameters.readings(batch):
            values = list(reading.args)
            for position, example in enumerate(self._example):
                if _have_one_rank(values[position], example) and example.dim() > 0:
                    values[position] = values[position][: len(example)]
            cut = Inputs(tuple(values), {}, batch.name)
            if fit(self._inputs, cut):
                return cut if self._keeps_constants(cut) else None
        return None

    def broken_guard(self, call: Inputs) -> Guard | None:
        return self._sizes.broken_by(arguments(self._inputs, call))

    def laid_out(self, call: Inputs) -> Inputs:
        """In the dim orders of the example, for which alone the graph was traced."""
        values = list(call.args)
        for position, example in enumerate(self._example):
            value = values[position]
            if _have_one_rank(value, example) and dim_order(value) != dim_order(example):
                values[position] = dense_like(value, example)
        return Inputs(tuple(values), {}, call.name)

    def other_sizes(self) -> Iterator[tuple[Inputs, Inputs]]:
        """For each size, a call in which positions count on, and one in which they repeat."""
        if self._can_resize:
            for point in self._sizes.allowed():
                yield self._at(point, counts_on=True), self._at(point, counts_on=False)

    def ruled_out_sizes(self) -> Iterator[tuple[Inputs, Guard]]:
        if self._can_resize:
            for point, guard in self._sizes.ruled_out():
                yield self._at(point, counts_on=False), guard

    def second_calls(self, repeats: Mapping[int, int]) -> Iterator[Inputs]:
        """For a graph without state: with other values, and failing that with other floats.

        Inputs that were one tensor stay equal, since another call tells of those.
        """
        changing = made_up.free_to_change(self._example)
        floats = [position for position in changing if self._example[position].is_floating_point()]
        for positions in dict.fromkeys(map(tuple, (changing, floats))):
            values = list(self._example)
            for position in positions:
                values[position] = made_up.changed(values[position], times=1)
            for later, earlier in repeats.items():
                values[later] = values[earlier]
            if positions:
                yield Inputs(tuple(values), {}, SECOND_CALL)

    def rows_after(self, first: Inputs) -> Iterator[list[Inputs]]:
        """The second and the third call of a method with state, with ever fewer new integers.

        What counts up may be tokens, and then counting on may leave the vocabulary.
        """
        changing = made_up.free_to_change(self._example)
        counters = [at for at, value in enumerate(self._example) if made_up.counts_up(value)]
        yield self._row_after(first, changing, counters)
        for token in counters[:_MOST_DOUBTED]:
            others = [position for position in counters if position != token]
            yield self._row_after(first, [*changing, token], others)
        floats = [position for position in changing if self._example[position].is_floating_point()]
        if counters and floats != changing:
            yield self._row_after(first, floats, counters)
        if counters or floats != changing:
            yield self._row_after(first, floats, ())

    def distinct(self, repeats: Iterable[int]) -> Inputs:
        """The example, with other values for the inputs at these positions."""
        values = list(self._example)
        for position in repeats:
            if made_up.is_plain(values[position]):
                values[position] = made_up.other_values(values[position], position)
        return Inputs(tuple(values), {}, "distinct values")

    @property
    def _can_resize(self) -> bool:
        tensors = (size.position for size in self._sizes.dynamic if size.axis is not None)
        can_make_up = all(made_up.is_plain(self._example[position]) for position in tensors)
        return can_make_up and bool(self._sizes.dynamic)

    def _at(self, point: Point, counts_on: bool) -> Inputs:
        values = list(self._example)
        shapes: dict[int, list[int]] = {}
        changes = {}
        for size, value in self._sizes.shapes(point).items():
            if value == size.among(self._example):
                continue
            name = self._inputs.inputs[size.position].name
            if size.axis is None:
                values[size.position] = value
                changes[name] = f"{name} = {value}"
            else:
                shape = shapes.setdefault(size.position, list(values[size.position].shape))
                shape[size.axis] = value
                changes[name] = f"{name} of size {shape}"
        for position, shape in shapes.items():
            values[position] = made_up.resized(values[position], shape, counts_on)
        return Inputs(tuple(values), {}, " and ".join(list(changes.values())[:_MOST_NAMED]))

    def _row_after(
        self, first: Inputs, changing: Collection[int], counting: Collection[int]
    ) -> list[Inputs]:
        """At the smallest size, as decoding follows a prefill."""
        smallest = self._example
        if self._can_resize:
            smallest = list(self._at(self._sizes.smallest(), counts_on=True).args)
        row = [first]
        for times, name in enumerate(_CALLS_IN_A_ROW, 1):
            values, before = list(smallest), arguments(self._inputs, row[-1])
            for position, value in enumerate(smallest):
                if position in counting and made_up.is_plain(value):
                    values[position] = made_up.counted_on(before[position], value)
                elif position in changing and made_up.is_plain(value):
                    values[position] = made_up.changed(value, times)
            row.append(Inputs(tuple(values), {}, name, row[-1]))
        return row[1:]

    def _keeps_constants(self, call: Inputs) -> bool:
        """Whether its arguments that are no tensors are such as the export takes."""
        for position, constant in self._constants.items():
            if torch.is_tensor(call.args[position]) or call.args[position] != constant:
                return False
        return all(isinstance(size.among(call.args), int) for size in self._sizes.dynamic)


def _have_one_rank(first: Any, second: Any) -> bool:
    return made_up.is_plain(first) and made_up.is_plain(second) and first.dim() == second.dim()
