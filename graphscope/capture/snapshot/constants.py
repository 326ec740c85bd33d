"""Describes the tensor behind a constant: its storage, its version and a digest, not its data."""

import itertools
import os
from collections.abc import Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor

from graphscope.capture.snapshot import tensor_bytes
from graphscope.capture.snapshot.operators import describe
from graphscope.capture.snapshot.value_types import type_of
from graphscope.model import Constant, ConstantKind, TensorType

_QUANT_ARGS = ("scale", "scales", "zero_point", "zero_points")

# From a random base, because traces of different processes are compared with each other.
_serials = itertools.count(int.from_bytes(os.urandom(6), "big") << 3)
_serial_of: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
"""A storage's address would not do: addresses are reused."""


class Role(NamedTuple):
    """What a constant is to its model."""

    kind: ConstantKind
    name: str
    mutated: bool = False


class _LastRead(NamedTuple):
    span: range
    """The tensor's bytes in its storage."""
    version: int | None
    sample: bytes | None
    """An edit through `.data` leaves the version as it was, but may show here."""
    constant: Constant


class ConstantReader:
    """Gives the same Constant for as long as a tensor shows no sign of an edit."""

    def __init__(self) -> None:
        self._last: dict[Hashable, _LastRead] = {}
        self._shared: dict[Constant, Constant] = {}

    def read(self, role: Role, tensor: Any, node: fx.Node) -> Constant:
        if not isinstance(tensor, torch.Tensor):
            return self.shared(Constant(role.kind, role.name, mutated=role.mutated))
        if not tensor_bytes.has_plain_data(tensor):
            return self.shared(_constant(role, tensor))
        storage = tensor.untyped_storage()
        serial = _serial_of.get(storage)
        if serial is None:
            serial = _serial_of[storage] = next(_serials)
        key = role, serial, tensor.storage_offset(), tensor.dtype, tensor.shape, tensor.stride()
        last = self._last.get(key)
        span = tensor_bytes.extent(tensor) if last is None else last.span
        version = None if tensor.is_inference() else tensor._version
        sample = tensor_bytes.sample(storage, span) if tensor.is_cpu else None
        if last is not None and last.version == version and last.sample == sample:
            return last.constant
        constant = _constant(
            role,
            tensor,
            storage=serial,
            view=_view_of(tensor),
            version=version,
            digest=tensor_bytes.digest(tensor),
            values=tensor_bytes.tiny_values(tensor),
            outline=tensor_bytes.outline(tensor) if _is_quant_arg(node) else None,
        )
        constant = self.shared(constant)
        self._last[key] = _LastRead(span, version, sample, constant)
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


def _constant(role: Role, tensor: torch.Tensor, **contents: Any) -> Constant:
    found = type_of(tensor)
    tensor_type = found if isinstance(found, TensorType) else None
    size = None
    if tensor_type is not None and all(isinstance(length, int) for length in tensor_type.shape):
        size = int(tensor.numel()) * tensor.element_size()
    return Constant(role.kind, role.name, tensor_type, size, role.mutated, **contents)


def _view_of(tensor: torch.Tensor) -> str:
    """Empty for a tensor that lies in order at the start of its storage."""
    if tensor.storage_offset() == 0 and tensor.is_contiguous():
        return ""
    return f"offset {tensor.storage_offset()}, strides {list(tensor.stride())}"


def _is_quant_arg(node: fx.Node) -> bool:
    """Whether the schema of an op that reads it calls it a scale or a zero point."""
    for user in node.users:
        if user.op == "call_function":
            parameters = describe(user.target).operator.parameters
            arguments = dict(zip(parameters, user.args, strict=False)) | user.kwargs
            if any(arguments.get(name) is node for name in _QUANT_ARGS):
                return True
    return False
