"""What one method takes: fits the user's batches to that, and makes other calls up."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.execute.inputs import Inputs, arguments, dense_like, dim_order, fit
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import LiftedWeights
from graphscope.verify.calls import made_up
from graphscope.verify.calls.sizes import Guard, Point, Sizes

_CALLS_IN_A_ROW = ("a second call", "a third call")
_MOST_NAMED = 3


class InputForm:
    """It keeps no weight, and no live graph."""

    def __init__(self, graph: RunnableGraph, live: LiveGraph, example: Inputs) -> None:
        """Raises UnrunnableError if the example does not fit."""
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
        candidates = (batch, self._with_constants(batch))
        fitting = next((inputs for inputs in candidates if fit(self._inputs, inputs)), None)
        if fitting is None:
            return None
        values = arguments(self._inputs, fitting)
        for position, constant in self._constants.items():
            if torch.is_tensor(values[position]) or values[position] != constant:
                return None
        integers = (size.among(values) for size in self._sizes.dynamic)
        if not all(isinstance(size, int) for size in integers):
            return None
        return Inputs(tuple(values), {}, batch.name)

    def first_rows(self, batch: Inputs) -> Inputs:
        """A batch cut to the example's size, as a calibration's is often larger."""
        leaves = batch.leaves
        examples = pytree.tree_leaves(self._example)
        if len(leaves) != len(examples):
            return batch
        for position, (leaf, example) in enumerate(zip(leaves, examples, strict=True)):
            if _have_one_rank(leaf, example) and leaf.dim() > 0:
                leaves[position] = leaf[: len(example)]
        return Inputs(tuple(leaves), {}, batch.name)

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

    def calls_after(self, first: Inputs) -> Iterator[Inputs]:
        """At the smallest size, as decoding follows a prefill."""
        smallest = self._example
        if self._can_resize:
            smallest = list(self._at(self._sizes.smallest(), counts_on=True).args)
        previous = first
        for seed, name in enumerate(_CALLS_IN_A_ROW, 1):
            values = []
            for before, now in zip(arguments(self._inputs, previous), smallest, strict=True):
                is_plain = made_up.is_plain(before) and made_up.is_plain(now)
                values.append(made_up.following(before, now, seed) if is_plain else now)
            previous = Inputs(tuple(values), {}, name, previous)
            yield previous

    def distinct(self, repeats: Sequence[int]) -> Inputs:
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

    def _with_constants(self, batch: Inputs) -> Inputs:
        """A batch may leave out the arguments that are no tensors."""
        tensors = batch.leaves
        if len(tensors) != sum(map(torch.is_tensor, self._example)):
            return batch
        values: list[Any] = []
        for example in self._example:
            values.append(tensors.pop(0) if torch.is_tensor(example) else example)
        return Inputs(tuple(values), {}, batch.name)


def _have_one_rank(first: Any, second: Any) -> bool:
    return made_up.is_plain(first) and made_up.is_plain(second) and first.dim() == second.dim()
