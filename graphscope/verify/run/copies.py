"""Private copies of weights, shared by all steps for as long as the contents stay the same."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import nn
from torch._subclasses.fake_tensor import is_fake
from torch.utils._python_dispatch import is_traceable_wrapper_subclass


class UnrunnableError(Exception):
    """Says why a graph cannot be run."""


@dataclass(frozen=True, eq=False, repr=False)
class Held:
    """A copy that is never written to. It compares by identity, which a tensor does not."""

    value: Any


class Copies:
    def __init__(self) -> None:
        self._held: WeakValueDictionary[tuple[Any, ...], Held] = WeakValueDictionary()

    def of(self, name: str, tensor: torch.Tensor) -> Held:
        if not has_data(tensor):
            raise UnrunnableError(f"{name} is a fake or meta tensor, which has no values")
        key = (name, tensor.dtype, tensor.shape, tensor.device, tensor.layout)
        held = self._held.get(key)
        # Contents are compared because an edit through `.data` or numpy leaves `_version` alone.
        if held is None or not identical(held.value, tensor):
            held = self._held[key] = Held(tensor.detach().clone())
        return held


def has_data(tensor: torch.Tensor) -> bool:
    return not (tensor.is_meta or is_fake(tensor))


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
    return torch.equal(_bytes(first), _bytes(second))


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    # Comparing eight bytes at a time is several times faster.
    whole_words = not (flat.nbytes % 8 or flat.storage_offset() * flat.itemsize % 8)
    return flat.as_strided(flat.shape, (1,)).view(torch.int64 if whole_words else torch.uint8)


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
        elif isinstance(value, torch.Tensor | Held):
            value = swap(f"{name}.{key}", value)
        elif isinstance(value, dict | list | set):
            value = type(value)() if "_hooks" in key else copy.copy(value)
        vars(twin)[key] = value
    return twin
