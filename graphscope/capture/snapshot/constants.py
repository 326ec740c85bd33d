"""Describes the tensor behind a constant: its storage, its version and a digest, not its data."""

import ctypes
import hashlib
import itertools
import operator
import os
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensor

from graphscope.capture.snapshot.value_types import type_mark, type_of
from graphscope.model import Constant, Plain, TensorType, Text

ConstantKind: TypeAlias = Literal["parameter", "buffer", "tensor"]
Role: TypeAlias = tuple[ConstantKind, str, bool]
"""With the name in the model, and whether it is written to."""

TINY = 8
"""The most elements that a tensor may have for its values to be kept."""
_CHUNK, _CHUNKS = 4096, 64
_GLANCE = 64
_MAX_COPY = 1 << 26

# The bytes of this process from address 1 on, as ctypes will not start at 0. Memory is read
# directly, because `numpy()` would mark the user's storage as not resizable.
_memory: Callable[[slice], Any] = ctypes.cast(1, ctypes.POINTER(ctypes.c_char)).__getitem__
_head_of = operator.attrgetter("_version", "dtype", "shape")

# From a random base, because traces of different processes are compared with each other.
_serials = itertools.count(int.from_bytes(os.urandom(6)) << 3)
_storages: dict[int, tuple[weakref.ref[Any], int]] = {}


@dataclass(slots=True)
class _Seen:
    tensor: weakref.ref[Any]
    plain: bool
    """It has data of its own, and a version."""
    head: Hashable = None
    pieces: tuple[slice, ...] = ()
    """Of `_memory`, for as long as `head` holds."""
    sample: int = 0
    roles: dict[Hashable, Constant] = field(default_factory=dict)


class ConstantReader:
    """Gives the same Constant for as long as a tensor shows no sign of an edit."""

    def __init__(self) -> None:
        self._known: dict[int, _Seen] = {}
        self._shared: dict[Constant, Constant] = {}

    def read(self, role: Role, tensor: Any) -> Constant:
        seen = self._known.get(id(tensor))
        if seen is None or seen.tensor() is not tensor:
            if not isinstance(tensor, torch.Tensor):
                return self.shared(Constant(role[0], role[1], mutated=role[2]))
            plain = _has_plain_data(tensor) and not tensor.is_inference()
            seen = self._known[id(tensor)] = _Seen(weakref.ref(tensor), plain)
        if seen.plain:
            head: Hashable = tensor.data_ptr(), *_head_of(tensor), tensor.stride()
        else:
            head = (
                type_mark(tensor),
                _version(tensor),
                _has_plain_data(tensor) and tensor.data_ptr(),
            )
        if head != seen.head:
            seen.head, seen.pieces, seen.roles = head, _pieces(tensor), {}
        # An edit through `.data` leaves the version as it was.
        sample = hash(b"".join(map(_memory, seen.pieces)))
        if sample != seen.sample:
            seen.sample, seen.roles = sample, {}
        if (constant := seen.roles.get(role)) is None:
            constant = seen.roles[role] = self.shared(_describe(*role, tensor))
        return constant

    def shared(self, constant: Constant) -> Constant:
        return self._shared.setdefault(constant, constant)


def is_real(value: object) -> bool:
    """Whether `value` is a tensor with data, as opposed to a stand-in made for tracing."""
    if type(value) is torch.nn.Parameter or type(value) is torch.Tensor:
        return not value.is_meta
    if type(value) is FakeTensor or not isinstance(value, torch.Tensor):
        return False
    return not (value.is_meta or torch._subclasses.fake_tensor.is_fake(value))


def tiny_values(tensor: torch.Tensor) -> Plain:
    """The elements of a tiny tensor: one number for a scalar, else a flat tuple."""
    if not _has_plain_data(tensor) or tensor.numel() > TINY:
        return None
    try:
        with torch._C._DisableTorchDispatch():
            values = (tensor if tensor.dim() == 1 else tensor.detach().reshape(-1)).tolist()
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


def _pieces(tensor: torch.Tensor) -> tuple[slice, ...]:
    """All of a small tensor's memory; of a large one, its beginning, middle and end."""
    if not (_has_plain_data(tensor) and tensor.is_cpu and (address := tensor.data_ptr())):
        return ()
    span = tensor.nbytes if tensor.is_contiguous() else _span(tensor)
    if span <= _CHUNK:
        return (_piece(address, span),)
    return tuple(_piece(address + start, _GLANCE) for start in (0, span // 2, span - _GLANCE))


def _piece(address: int, size: int) -> slice:
    return slice(address - 1, address - 1 + size)


def _span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size() if tensor.numel() else 0


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _describe(kind: ConstantKind, name: str, mutated: bool, tensor: torch.Tensor) -> Constant:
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
    address, size = tensor.data_ptr(), tensor.nbytes
    if size and not address:
        return None
    digest = hashlib.sha1(usedforsecurity=False)
    if size <= _CHUNK * _CHUNKS:
        digest.update(_memory(_piece(address, size)))
    else:
        for piece in range(_CHUNKS):
            start = piece * (size - _CHUNK) // (_CHUNKS - 1)
            digest.update(_memory(_piece(address + start, _CHUNK)))
    return digest.hexdigest()[:16]
