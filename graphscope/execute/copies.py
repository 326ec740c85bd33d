"""Keeps each weight as a step found it: by a copy while those are few, else by checksums.

torch's copy-on-write is no way out: it moves the user's data, parts a tensor from its numpy
views, and breaks `resize_`.
"""

import copy
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.tensor_bytes import readable

COPY_BUDGET = 16 << 20
"""The bytes of weights that are copied although nothing is known to write to them."""

# A prime, so that the blocks do not line up with a weight's rows and a permutation shows.
_BLOCK_WORDS = 509


class UnrunnableError(Exception):
    """Says why a graph cannot be run."""


@dataclass(eq=False, repr=False)
class WeightCopy:
    """No run writes to it. It compares by identity, which a tensor does not."""

    value: Any
    sums: torch.Tensor | None = None
    """Set while `value` is only borrowed: it is the user's memory, which a pass may overwrite."""
    written: bool = False
    """Some graph writes to it, so each run works on a clone."""

    def overwritten(self) -> bool:
        return self.sums is not None and not (
            readable(self.value) and torch.equal(self.sums, _sums(self.value))
        )


class Copies:
    """Gives the same WeightCopy for as long as a weight's contents stay the same."""

    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[Any, WeightCopy] = weakref.WeakValueDictionary()
        self._copied_bytes = 0

    def of(self, name: str, tensor: torch.Tensor) -> WeightCopy:
        require_data(name, tensor)
        key = (name, tensor.dtype, tensor.shape, tensor.device, tensor.layout)
        storage = storage_of(tensor)
        place = storage is not None and (key, id(storage), tensor.storage_offset(), tensor.stride())
        # Contents are compared because an edit through `.data` or numpy leaves `_version` alone.
        known = self._known.get(place) or self._known.get(key)
        if known and known.sums is not None and not known.overwritten():
            return known
        if known and known.sums is None and identical(known.value, tensor):
            return known
        size = tensor.nbytes if place else 0
        if size > max(8 * _BLOCK_WORDS, COPY_BUDGET - self._copied_bytes):
            known = self._known[place] = WeightCopy(tensor.data, _sums(tensor))
        else:
            self._known.pop(place, None)
            known = self._known[key] = WeightCopy(tensor.detach().clone())
            self._count(size)
            weakref.finalize(known, self._count, -size)
        return known

    def _count(self, size: int) -> None:
        self._copied_bytes += size


def require_data(name: str, tensor: torch.Tensor) -> None:
    if not is_real(tensor):
        raise UnrunnableError(f"{name} is a fake or meta tensor, which has no values")
    if not readable(tensor):
        raise UnrunnableError(f"the memory of {name} was freed, or its file was cut short")


def storage_of(value: Any) -> torch.UntypedStorage | None:
    """None for all but a dense tensor of torch's own classes."""
    plain = type(value) in (torch.Tensor, nn.Parameter) and value.layout == torch.strided
    return (
        value.untyped_storage() if plain and not (value.is_quantized or value.is_nested) else None
    )


def _sums(tensor: torch.Tensor) -> torch.Tensor:
    """The sum of each block of its bytes, which takes no longer than reading them."""
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    raw = _bytes(tensor.permute(order))
    raw = raw.clone() if raw.storage_offset() % 8 else raw
    whole = len(raw) - len(raw) % (8 * _BLOCK_WORDS)
    return torch.cat([raw[:whole].view(torch.int64).view(-1, _BLOCK_WORDS).sum(1), raw[whole:]])


def identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether two tensors hold the very same elements, NaN included."""
    if first.dtype != second.dtype or first.shape != second.shape:
        return False
    if is_traceable_wrapper_subclass(first):
        return type(first) is type(second) and all(
            identical(getattr(first, name), getattr(second, name))
            for name in first.__tensor_flatten__()[0]
        )
    if first.layout != torch.strided:
        return identical(first.to_dense(), second.to_dense())
    if first.is_quantized:
        return identical(first.dequantize(), second.dequantize())
    old, new = _bytes(first), _bytes(second)
    # Comparing eight bytes at a time is several times faster.
    if not (len(old) % 8 or old.storage_offset() % 8 or new.storage_offset() % 8):
        old, new = old.view(torch.int64), new.view(torch.int64)
    return torch.equal(old, new)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)


def module_copy(module: nn.Module, name: str, swap: Callable[[str, Any], Any]) -> nn.Module:
    """A copy without hooks, whose tensors are what `swap` gives for each name and tensor."""
    twin = object.__new__(type(module))
    for key, value in vars(module).items():
        if key in ("_parameters", "_buffers"):
            value = {k: v if v is None else swap(f"{name}.{k}", v) for k, v in value.items()}
        elif key == "_modules":
            value = {
                k: v if v is None else module_copy(v, f"{name}.{k}", swap) for k, v in value.items()
            }
        elif isinstance(value, torch.Tensor | WeightCopy):
            value = swap(f"{name}.{key}", value)
        elif isinstance(value, dict | list | set):
            value = type(value)() if "_hooks" in key else copy.copy(value)
        vars(twin)[key] = value
    return twin
