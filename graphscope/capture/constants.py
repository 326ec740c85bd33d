"""Describes the tensor behind a constant: its storage, its version and a digest, not its data."""

import ctypes
import hashlib
import itertools
import os
import weakref
from collections.abc import Hashable
from typing import Any, Literal, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensor

from graphscope.capture.value_types import type_of
from graphscope.model import Constant, Plain, TensorType, Text

ConstantKind: TypeAlias = Literal["parameter", "buffer", "tensor"]

TINY = 8
"""The most elements that a tensor may have for its values to be kept."""
_CHUNK, _CHUNKS = 4096, 64
_GLANCE = 64
_MAX_COPY = 1 << 26

# From a random base, because traces of different processes are compared with each other.
_serials = itertools.count(int.from_bytes(os.urandom(6)) << 3)
_storages: dict[int, tuple[weakref.ref[Any], int]] = {}


class ConstantReader:
    """Gives the same Constant for as long as a tensor shows no sign of an edit."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], Hashable, dict[Hashable, Constant]]] = {}
        self._shared: dict[Constant, Constant] = {}

    def read(self, kind: ConstantKind, name: str, tensor: object, mutated: bool) -> Constant:
        if not isinstance(tensor, torch.Tensor):
            return self.shared(Constant(kind, name, mutated=mutated))
        key, state = id(tensor), _state(tensor)
        known = self._known.get(key)
        if known is None or id(known[0]()) != key or known[1] != state:
            known = self._known[key] = weakref.ref(tensor), state, {}
        role = kind, name, mutated
        if role not in known[2]:
            known[2][role] = self.shared(_describe(kind, name, tensor, mutated))
        return known[2][role]

    def shared(self, constant: Constant) -> Constant:
        return self._shared.setdefault(constant, constant)


def is_real(value: object) -> bool:
    """Whether `value` is a tensor with data, as opposed to a stand-in made for tracing."""
    if type(value) is FakeTensor or not isinstance(value, torch.Tensor):
        return False
    plain = type(value) in (torch.Tensor, torch.nn.Parameter)
    return not value.is_meta and (plain or not torch._subclasses.fake_tensor.is_fake(value))


def tiny_values(tensor: torch.Tensor) -> Plain:
    """The elements of a tiny tensor: one number for a scalar, else a flat tuple."""
    if not _has_plain_data(tensor) or tensor.numel() > TINY:
        return None
    try:
        with torch._C._DisableTorchDispatch():
            values = tensor.detach().reshape(-1).tolist()
    except (RuntimeError, TypeError):  # Packed and sub-byte dtypes have no Python numbers.
        return None
    items = tuple(Text(value) if isinstance(value, complex) else value for value in values)
    return items if tensor.dim() else items[0]


def _has_plain_data(tensor: torch.Tensor) -> bool:
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or torch._is_functional_tensor(tensor))
    )


def _state(tensor: torch.Tensor) -> Hashable:
    """Changes when the tensor does. An edit through `.data` leaves the version as it was."""
    if not _has_plain_data(tensor):
        return str(type_of(tensor)), _version(tensor)
    address = tensor.data_ptr()
    glance = b""
    if address and tensor.is_cpu:
        span = tensor.nbytes if tensor.is_contiguous() else _span(tensor)
        if span <= _CHUNK:
            glance = ctypes.string_at(address, span)
        else:
            glance = ctypes.string_at(address, _GLANCE)
            glance += ctypes.string_at(address + span // 2, _GLANCE)
            glance += ctypes.string_at(address + span - _GLANCE, _GLANCE)
    return address, _version(tensor), tensor.dtype, tensor.shape, tensor.stride(), hash(glance)


def _span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size() if tensor.numel() else 0


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _describe(kind: ConstantKind, name: str, tensor: torch.Tensor, mutated: bool) -> Constant:
    found = type_of(tensor)
    tensor_type = found if isinstance(found, TensorType) else None
    static = tensor_type is not None and all(isinstance(n, int) for n in tensor_type.shape)
    size = int(tensor.numel()) * tensor.element_size() if static else None
    if not _has_plain_data(tensor):
        return Constant(kind, name, tensor_type, size, mutated)
    view = ""
    if tensor.storage_offset() or not tensor.is_contiguous():
        view = f"offset {tensor.storage_offset()}, strides {list(tensor.stride())}"
    return Constant(
        kind,
        name,
        tensor_type,
        size,
        mutated,
        _storage_serial(tensor),
        view,
        _version(tensor),
        _digest(tensor),
        tiny_values(tensor),
    )


def _storage_serial(tensor: torch.Tensor) -> int:
    """A number for the tensor's storage. Its address would not do: addresses are reused."""
    storage = tensor.untyped_storage()
    key = storage._cdata
    known = _storages.get(key)
    if known is None or known[0]() is not storage:
        forget = _storages.pop
        known = _storages[key] = weakref.ref(storage, lambda _: forget(key, None)), next(_serials)
    return known[1]


def _digest(tensor: torch.Tensor) -> str | None:
    """Hashes all of a small tensor, and evenly spaced pieces of a large one."""
    if not (tensor.is_cpu and tensor.is_contiguous()):
        if tensor.nbytes > _MAX_COPY:
            return None
        with torch._C._DisableTorchDispatch():
            tensor = tensor.detach().cpu().contiguous()
    # Memory is read directly: `numpy()` would mark the user's storage as not resizable.
    address, size = tensor.data_ptr(), tensor.nbytes
    if size and not address:
        return None
    digest = hashlib.sha1(usedforsecurity=False)
    if size <= _CHUNK * _CHUNKS:
        digest.update(ctypes.string_at(address, size))
    else:
        for piece in range(_CHUNKS):
            start = piece * (size - _CHUNK) // (_CHUNKS - 1)
            digest.update(ctypes.string_at(address + start, _CHUNK))
    return digest.hexdigest()[:16]
