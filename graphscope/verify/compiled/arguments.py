"""The inputs of a compiled graph, and fresh copies that have their strides and their aliases."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.tensor_bytes import extent
from graphscope.execute.copies import require_data, storage_of
from graphscope.execute.errors import UnrunnableError


@dataclass(frozen=True, slots=True)
class Modes:
    """What a graph was compiled under. Each belongs to a thread, so a child lacks it."""

    grad: bool = False
    inference: bool = False
    autocast: torch.dtype | None = None

    @classmethod
    def current(cls) -> "Modes":
        autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        return cls(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with (
            torch.inference_mode(self.inference),
            torch.set_grad_enabled(self.grad),
            torch.autocast("cpu", self.autocast, enabled=self.autocast is not None),
        ):
            yield


@dataclass(frozen=True, eq=False)
class Held:
    """A tensor's memory and its place in autograd, without the graph that made it."""

    data: torch.Tensor
    requires_grad: bool = False
    is_leaf: bool = True
    base: "Held | None" = None


@dataclass(frozen=True, eq=False)
class Arguments:
    names: Sequence[str]
    values: Sequence[Any]
    """One for each name. A tensor is Held."""
    modes: Modes = field(default_factory=Modes)
    attributes: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """Live tensors that the graph holds itself, as it does an optimizer's state."""

    @property
    def tensors(self) -> list[torch.Tensor]:
        leaves = pytree.tree_leaves(self.values)
        return [leaf.data for leaf in leaves if isinstance(leaf, Held)]


def hold(values: Sequence[Any]) -> list[Any]:
    """Copies nothing. Raises UnrunnableError for a value that no run could get a copy of."""
    known: dict[int, Held] = {}

    def held(value: Any) -> Any:
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            if value.node.hint is None:
                raise UnrunnableError("the value of a size that is marked as unbacked is unknown")
            return value.node.hint
        if isinstance(value, int | float | None):
            return value
        kind = type(value)
        if not isinstance(value, torch.Tensor):
            raise UnrunnableError(f"an input is a {kind.__name__}, which cannot be copied safely")
        if kind.__module__.startswith("torch.distributed"):
            raise UnrunnableError(f"a {kind.__name__} would communicate with other processes")
        if torch._C._functorch.is_functorch_wrapped_tensor(value):
            raise UnrunnableError("it was called inside a transform of torch.func")
        require_data("an input", value)
        if id(value) not in known:
            base = None if value._base is None else held(value._base)
            known[id(value)] = Held(value.detach(), value.requires_grad, value.is_leaf, base)
        return known[id(value)]

    return list(pytree.tree_map(held, list(values)))


class FreshInputs:
    """For one run, which may write to them."""

    def __init__(self, arguments: Arguments, wide: bool = False) -> None:
        """If `wide`, each float becomes a double."""
        self._wide = wide
        self._sharers = Counter(map(storage_of, arguments.tensors))
        self._memory: dict[tuple[torch.UntypedStorage, torch.dtype], torch.Tensor] = {}
        self._copies: dict[Held, torch.Tensor] = {}
        self.leaves: dict[int, torch.Tensor] = {}
        """By an input's position, the tensor that gets its gradient."""
        self.values: list[Any] = []
        with torch.enable_grad():
            for value in arguments.values:
                self.values.append(pytree.tree_map_only(Held, self._copy_of, value))

    def _copy_of(self, held: Held) -> torch.Tensor:
        if held not in self._copies:
            self._copies[held] = self._copy(held)
        return self._copies[held]

    def _copy(self, held: Held) -> torch.Tensor:
        data, base = held.data, held.base
        require_data("an input", data)
        storage = storage_of(data)
        if storage is None:
            return self._attached(data.clone(), held)
        place = data.shape, data.stride(), data.storage_offset()
        # AOTAutograd looks for the common base of inputs that share memory.
        is_view = base is not None and base.data.dtype == data.dtype
        if (
            base
            and is_view
            and self._sharers[storage] > 1
            and base.requires_grad == held.requires_grad
        ):
            return self._copy_of(base).as_strided(*place)
        memory = self._memory_of(data, storage)
        return self._attached(memory.as_strided(*place).data, held)

    def _memory_of(self, data: torch.Tensor, storage: torch.UntypedStorage) -> torch.Tensor:
        key = storage, data.dtype
        if key not in self._memory:
            length = storage.nbytes() // data.itemsize
            # A batch may be a slice of a whole data set. Pages that are never touched cost nothing.
            span = extent(data) if self._sharers[storage] == 1 else range(storage.nbytes())
            start, stop = span.start // data.itemsize, span.stop // data.itemsize
            dtype = torch.float64 if self._wide and data.is_floating_point() else data.dtype
            self._memory[key] = torch.empty(length, dtype=dtype)
            self._memory[key][start:stop] = data.as_strided((stop - start,), (1,), start)
        return self._memory[key]

    def _attached(self, copy: torch.Tensor, held: Held) -> torch.Tensor:
        """A graph may write to an input that is no leaf."""
        if not held.requires_grad:
            return copy
        if held.is_leaf or storage_of(copy) is None or 0 in copy.stride():
            self.leaves[len(self.values)] = copy.requires_grad_()
            return copy
        leaf = self.leaves[len(self.values)] = copy.clone().requires_grad_()
        return copy.copy_(leaf)
