"""Lets a run read weights where they are, and sees to it that it writes only to copies."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.copies import WeightCopy, identical, storage_of


@dataclass(frozen=True, eq=False)
class Clone:
    name: str
    tensor: torch.Tensor


class SharedWeights:
    """The weights of one run."""

    def __init__(self, in_place: bool) -> None:
        """`in_place`: some op of the graph may write to its arguments."""
        self.clones: dict[WeightCopy, Clone] = {}
        """The copies that this run may write to."""
        self.tried_to_write: set[WeightCopy] = set()
        """The shared weights that an op tried to write to."""
        self._shared: dict[torch.UntypedStorage | None, set[WeightCopy]] = {}
        self._in_place = in_place

    def value(self, name: str, weight: WeightCopy) -> Any:
        """What the run takes for a weight."""
        if not weight.written:
            storage = storage_of(weight.value)
            if storage is not None:
                self._shared.setdefault(storage, set()).add(weight)
                return weight.value
            # A view of a tensor subclass cannot be told by its storage, so it is cloned below.
            if not (self._in_place and isinstance(weight.value, torch.Tensor)):
                return weight.value
        if weight not in self.clones:
            self.clones[weight] = Clone(name, weight.value.clone())
        return self.clones[weight].tensor

    def is_shared(self, value: Any) -> bool:
        """Whether `value` is a weight, or a view of one, that must not be written to."""
        return storage_of(value) in self._shared

    def note_write(self, value: torch.Tensor) -> None:
        self.tried_to_write |= self._shared[storage_of(value)]


class ScratchCopies:
    """Stands copies in for the shared weights that one op is given, since it may write to them."""

    def __init__(self, weights: SharedWeights) -> None:
        self._weights = weights
        self._pairs: list[tuple[torch.Tensor, torch.Tensor]] = []

    def of(self, value: Any) -> Any:
        if not self._weights.is_shared(value):
            return value
        scratch = value.clone()
        self._pairs.append((value, scratch))
        return scratch

    def note_writes(self, result: Any) -> None:
        """A copy that the op changed counts as written, and so does one that it returned."""
        returned = [storage_of(leaf) for leaf in pytree.tree_leaves(result)]
        for original, scratch in self._pairs:
            if storage_of(scratch) in returned or not identical(original, scratch):
                self._weights.note_write(original)
