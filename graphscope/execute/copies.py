"""Keeps each weight as a step found it: by a copy while those are few, else by checksums.

torch's copy-on-write is no way out: it moves the user's data, parts a tensor from its numpy
views, and breaks `resize_`.
"""

import copy
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.tensor_bytes import readable
from graphscope.execute.errors import UnrunnableError

COPY_BUDGET = 16 << 20
"""The bytes of weights that are copied although nothing is known to write to them."""

# A prime, so that the blocks do not line up with a weight's rows and a permutation shows.
_BLOCK_WORDS = 509
_BLOCK_BYTES = 8 * _BLOCK_WORDS


@dataclass(eq=False, repr=False)
class WeightCopy:
    """No run writes to it. It compares by identity, which a tensor does not."""

    value: Any
    sums: torch.Tensor | None = None
    """Its checksums, for as long as it is borrowed."""
    written: bool = False
    """Some graph writes to it, so each run works on a clone."""

    @property
    def borrowed(self) -> bool:
        """Whether `value` is the user's own memory, which a pass may overwrite."""
        return self.sums is not None

    def overwritten(self) -> bool:
        if self.sums is None:
            return False
        return not readable(self.value) or not torch.equal(self.sums, _sums(self.value))

    def own(self, value: torch.Tensor) -> None:
        """`value` is a private copy of what was borrowed."""
        self.value = value
        self.sums = None

    def mark_written(self) -> None:
        """The user's own runs write to it too, so it can no longer be borrowed."""
        if self.borrowed:
            self.own(self.value.clone())
        self.written = True


class Copies:
    """Gives the same WeightCopy for as long as a weight's contents stay the same."""

    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[Hashable, WeightCopy]
        self._known = weakref.WeakValueDictionary()
        """A copied weight by its name and type; a borrowed one by those and its memory."""
        self._copied_bytes = 0

    def of(self, name: str, tensor: torch.Tensor) -> WeightCopy:
        require_data(name, tensor)
        key = (name, tensor.dtype, tensor.shape, tensor.device, tensor.layout)
        storage = storage_of(tensor)
        if storage is None:
            return self._unchanged(self._known.get(key), tensor) or self._copy(key, tensor, 0)
        place = (key, id(storage), tensor.storage_offset(), tensor.stride())
        if known := self._unchanged(self._known.get(place) or self._known.get(key), tensor):
            return known
        if tensor.nbytes > max(_BLOCK_BYTES, COPY_BUDGET - self._copied_bytes):
            borrowed = self._known[place] = WeightCopy(tensor.data, _sums(tensor))
            return borrowed
        self._known.pop(place, None)
        return self._copy(key, tensor, tensor.nbytes)

    def _unchanged(self, known: WeightCopy | None, tensor: torch.Tensor) -> WeightCopy | None:
        # Contents are compared because an edit through `.data` or numpy leaves `_version` alone.
        if known is None:
            return None
        same = not known.overwritten() if known.borrowed else identical(known.value, tensor)
        return known if same else None

    def _copy(self, key: Hashable, tensor: torch.Tensor, size: int) -> WeightCopy:
        copied = self._known[key] = WeightCopy(tensor.detach().clone())
        self._count(size)
        weakref.finalize(copied, self._count, -size)
        return copied

    def _count(self, size: int) -> None:
        self._copied_bytes += size


def require_data(name: str, tensor: torch.Tensor) -> None:
    if not is_real(tensor):
        raise UnrunnableError(f"{name} is a fake or meta tensor, which has no values")
    if not readable(tensor):
        raise UnrunnableError(f"the memory of {name} was freed, or its file was cut short")


def storage_of(value: Any) -> torch.UntypedStorage | None:
    """None for all but a dense tensor of torch's own classes."""
    if type(value) not in (torch.Tensor, nn.Parameter):
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(value):
        return None
    if value.layout != torch.strided or value.is_quantized or value.is_nested:
        return None
    storage: torch.UntypedStorage = value.untyped_storage()
    return storage


def _sums(tensor: torch.Tensor) -> torch.Tensor:
    """The sum of each block of its bytes, which takes no longer than reading them."""
    memory_order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    raw = _bytes(tensor.permute(memory_order))
    if raw.storage_offset() % 8:
        raw = raw.clone()
    in_blocks = len(raw) - len(raw) % _BLOCK_BYTES
    blocks = raw[:in_blocks].view(torch.int64).view(-1, _BLOCK_WORDS)
    return torch.cat([blocks.sum(1), raw[in_blocks:]])


def identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether two tensors hold the very same elements, NaN included."""
    if first.dtype != second.dtype or first.shape != second.shape:
        return False
    if is_traceable_wrapper_subclass(first) or is_traceable_wrapper_subclass(second):
        if type(first) is not type(second):
            return False
        inner_names, _ = first.__tensor_flatten__()
        return all(identical(getattr(first, name), getattr(second, name)) for name in inner_names)
    if first.layout != torch.strided:
        return identical(first.to_dense(), second.to_dense())
    if first.is_quantized:
        return identical(first.dequantize(), second.dequantize())
    old, new = _bytes(first), _bytes(second)
    # Comparing eight bytes at a time is several times faster.
    if all(count % 8 == 0 for count in (len(old), old.storage_offset(), new.storage_offset())):
        old, new = old.view(torch.int64), new.view(torch.int64)
    return torch.equal(old, new)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)


def module_copy(module: nn.Module, name: str, swap: Callable[[str, Any], Any]) -> nn.Module:
    """A copy without hooks, whose tensors are what `swap` gives for each name and tensor."""

    def copy_child(child_name: str, child: nn.Module) -> nn.Module:
        return module_copy(child, child_name, swap)

    twin = object.__new__(type(module))
    for key, value in vars(module).items():
        if key in ("_parameters", "_buffers"):
            value = _copied_members(name, value, swap)
        elif key == "_modules":
            value = _copied_members(name, value, copy_child)
        elif isinstance(value, torch.Tensor | WeightCopy):
            value = swap(f"{name}.{key}", value)
        elif isinstance(value, dict | list | set):
            value = type(value)() if "_hooks" in key else copy.copy(value)
        vars(twin)[key] = value
    return twin


def _copied_members(
    owner: str, members: dict[str, Any], copy_member: Callable[[str, Any], Any]
) -> dict[str, Any]:
    return {
        name: None if member is None else copy_member(f"{owner}.{name}", member)
        for name, member in members.items()
    }
