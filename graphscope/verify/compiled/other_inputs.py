"""Inputs beyond the example that a compiled graph takes: other sizes, data and other values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import fx
from torch._prims_common import is_non_overlapping_and_dense_or_false

from graphscope.analysis.facts.compiles import OTHER_VALUES
from graphscope.execute.copies import storage_of
from graphscope.verify.compiled.arguments import Arguments, Held
from graphscope.verify.compiled.other_values import can_change, with_other_values

Sizes: TypeAlias = Mapping[Any, int]
"""A value for each of Dynamo's symbols."""

_MOST_GROWTH = 4
_SMALL = 1 << 18
"""Inputs of this many elements may be any number of times the example."""


@dataclass(frozen=True, eq=False)
class Trial:
    words: str
    example: Arguments
    change: Callable[[], Arguments] | None = None

    def arguments(self) -> Arguments:
        """Their tensors are made only now, in the child."""
        return self.example if self.change is None else self.change()


def trials(
    example: Arguments,
    placeholders: Sequence[fx.Node],
    batches: Mapping[str, Mapping[int, torch.Tensor]],
    passed: Sequence[int],
) -> list[Trial]:
    """`batches` are by name, and have their tensors by the positions of the inputs.

    `passed` are the positions of the tensors that the caller passed, which are no weights.
    """
    found = [Trial("the example", example)]
    storages = [storage_of(tensor) for tensor in example.tensors]
    stated = [node.meta.get("example_value") for node in placeholders]
    has_lists = any(isinstance(value, list | tuple) for value in example.values)
    if has_lists or None in storages:
        return found
    shapes = _Shapes(example, stated)
    for sizes in shapes.other_sizes():
        found.append(Trial(shapes.describe(sizes), example, partial(shapes.arguments, sizes, {})))
    for name, batch in batches.items():
        if (own_sizes := shapes.sizes_of(batch)) is not None:
            found.append(Trial(name, example, partial(shapes.arguments, own_sizes, batch)))
    if changed := [position for position in passed if can_change(example.values[position].data)]:
        found.append(Trial(OTHER_VALUES, example, partial(with_other_values, example, changed)))
    return found


class _Shapes:
    """It only reads Dynamo's symbols. To compare one, as Python does, would add a guard."""

    def __init__(self, example: Arguments, stated: Sequence[Any]) -> None:
        self._example = example
        self._stated = stated
        self._tensors = {
            position: value for position, value in enumerate(stated) if torch.is_tensor(value)
        }
        self._environment: Any = None
        self._given: dict[Any, int] = {}
        """The example's value of each symbol that is some input's size."""
        for position, tensor in self._tensors.items():
            for size, real in zip(tensor.shape, example.values[position].data.shape, strict=True):
                if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                    self._given[size.node.expr] = real
                    self._environment = size.node.shape_env

    def other_sizes(self) -> Iterator[Sizes]:
        """The least that the guards allow, and some that end inside another vector of a kernel."""
        seen = [self._given]
        for wishes in (_smaller, _larger):
            sizes = dict(self._given)
            for symbol, given in self._given.items():
                options = (sizes | {symbol: wish} for wish in wishes(given))
                sizes = next((o for o in options if self._allows(o) and self._is_small(o)), sizes)
            if sizes not in seen:
                seen.append(sizes)
                yield sizes

    def sizes_of(self, batch: Mapping[int, torch.Tensor]) -> Sizes | None:
        """None if a call with this batch would compile the function again."""
        sizes = dict(self._given)
        for position, tensor in batch.items():
            for size, real in zip(self._tensors[position].shape, tensor.shape, strict=False):
                if isinstance(size, torch.SymInt) and size.node.expr in sizes:
                    sizes[size.node.expr] = real
        for position, tensor in batch.items():
            stated = self._tensors[position]
            if tensor.dtype != stated.dtype or list(tensor.shape) != self._all(stated.shape, sizes):
                return None
            if 0 in self._all(stated.stride(), sizes):  # An expanded tensor cannot hold the batch.
                return None
        return sizes if self._allows(sizes) else None

    def describe(self, sizes: Sizes) -> str:
        for position, tensor in self._tensors.items():
            shape = self._all(tensor.shape, sizes)
            if shape != self._all(tensor.shape, self._given):
                return f"{self._example.names[position]} of size {shape}"
        return "the example"

    def arguments(self, sizes: Sizes, batch: Mapping[int, torch.Tensor]) -> Arguments:
        values = list(self._example.values)
        for position, stated in enumerate(self._stated):
            if isinstance(stated, torch.SymInt):
                values[position] = self._value(stated, sizes)
            elif position in batch or self._is_resized(position, sizes):
                held = values[position]
                data = self._laid_out(batch.get(position, held.data), stated, sizes)
                values[position] = Held(data, held.requires_grad, held.is_leaf)
        return replace(self._example, values=values)

    def _laid_out(self, data: torch.Tensor, stated: torch.Tensor, sizes: Sizes) -> torch.Tensor:
        """The elements are repeated or cut, so that indices and masks keep their range."""
        shape = self._all(stated.shape, sizes)
        for dimension, size in enumerate(shape):
            data = data.index_select(dimension, torch.arange(size) % data.shape[dimension])
        strides = self._all(stated.stride(), sizes)
        return torch.empty_strided(shape, strides, dtype=data.dtype).copy_(data)

    def _is_resized(self, position: int, sizes: Sizes) -> bool:
        if position not in self._tensors:
            return False
        layout = (*self._tensors[position].shape, *self._tensors[position].stride())
        return self._all(layout, sizes) != self._all(layout, self._given)

    def _allows(self, sizes: Sizes) -> bool:
        if sizes == self._given:
            return True
        environment = self._environment
        for symbol, size in sizes.items():
            if size < 2 or size not in environment.var_to_range[symbol]:
                return False
        values = self._with_others(sizes)
        if not all(guard.expr.xreplace(values) == True for guard in environment.guards):  # noqa: E712
            return False
        resized = (position for position in self._tensors if self._is_resized(position, sizes))
        return all(self._can_resize(position, sizes) for position in resized)

    def _can_resize(self, position: int, sizes: Sizes) -> bool:
        """Whether the input has its memory to itself, with no gaps and no overlap."""
        stated, data = self._tensors[position], self._example.values[position].data
        sharers = [
            other for other in self._example.tensors if storage_of(other) is storage_of(data)
        ]
        shape, strides = self._all(stated.shape, sizes), self._all(stated.stride(), sizes)
        is_dense = is_non_overlapping_and_dense_or_false(
            torch.empty_strided(shape, strides, device="meta")
        )
        return is_dense and len(sharers) == 1 and data.storage_offset() == 0

    def _is_small(self, sizes: Sizes) -> bool:
        return self._elements(sizes) <= max(_SMALL, _MOST_GROWTH * self._elements(self._given))

    def _elements(self, sizes: Sizes) -> int:
        """Weights, whose sizes are fixed, say nothing of how the work grows."""
        shapes = (tensor.shape for tensor in self._tensors.values())
        dynamic = (shape for shape in shapes if any(type(size) is not int for size in shape))
        return sum(math.prod(self._all(shape, sizes)) for shape in dynamic)

    def _with_others(self, sizes: Sizes) -> dict[Any, Any]:
        """The other symbols keep their values, unless they were found to follow from these."""
        import sympy

        if self._environment is None:
            return {}
        values = dict(self._environment.backed_var_to_val)
        values |= {symbol: sympy.Integer(size) for symbol, size in sizes.items()}
        replacements = self._environment.replacements
        for _ in replacements:
            values |= {symbol: other.xreplace(values) for symbol, other in replacements.items()}
        return values

    def _all(self, stated: Sequence[Any], sizes: Sizes) -> list[int]:
        return [self._value(size, sizes) for size in stated]

    def _value(self, stated: Any, sizes: Sizes) -> int:
        if not isinstance(stated, torch.SymInt):
            return int(stated)
        value = stated.node.expr.xreplace(self._with_others(sizes))
        return int(value if value.is_number else stated.node.hint)


def _smaller(size: int) -> list[int]:
    return [wish for wish in (2, size // 2, size - 1) if wish < size]


def _larger(size: int) -> list[int]:
    return [size + 17, 2 * size, size + 1]
