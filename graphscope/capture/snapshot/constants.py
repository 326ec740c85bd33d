"""Describes the tensor behind a constant: its storage, its version and a digest, not its data."""

import itertools
import operator
import os
from collections.abc import Hashable
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor

from graphscope.capture.snapshot import tensor_bytes
from graphscope.capture.snapshot.operators import describe
from graphscope.capture.snapshot.value_types import type_of
from graphscope.model import Constant, ConstantKind, TensorType

Role: TypeAlias = tuple[ConstantKind, str, bool]
"""With the name in the model, and whether it is written to."""

_QUANT_ARGS = ("scale", "scales", "zero_point", "zero_points")
_form_of = operator.attrgetter("dtype", "shape")

# From a random base, because traces of different processes are compared with each other.
_serials = itertools.count(int.from_bytes(os.urandom(6), "big") << 3)
_serial_of: WeakKeyDictionary[torch.UntypedStorage, int] = WeakKeyDictionary()
"""A storage's address would not do: addresses are reused."""


class ConstantReader:
    """Gives the same Constant for as long as a tensor shows no sign of an edit."""

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[range, Hashable, Constant]] = {}
        self._shared: dict[Constant, Constant] = {}

    def read(self, role: Role, tensor: Any, node: fx.Node) -> Constant:
        if not isinstance(tensor, torch.Tensor):
            return self.shared(Constant(role[0], role[1], mutated=role[2]))
        if not tensor_bytes.has_plain_data(tensor):
            return self.shared(_describe(role, tensor))
        storage = tensor.untyped_storage()
        serial = _serial_of.get(storage) or _serial_of.setdefault(storage, next(_serials))
        key = role, serial, tensor.storage_offset(), _form_of(tensor), tensor.stride()
        span, last, constant = self._last.get(key) or (tensor_bytes.extent(tensor), None, None)
        version = None if tensor.is_inference() else tensor._version
        # An edit through `.data` leaves the version as it was.
        state = version, tensor.is_cpu and tensor_bytes.sample(storage, span)
        if constant is None or state != last:
            view = ""
            if tensor.storage_offset() or not tensor.is_contiguous():
                view = f"offset {tensor.storage_offset()}, strides {list(tensor.stride())}"
            constant = _describe(
                role,
                tensor,
                storage=serial,
                view=view,
                version=version,
                digest=tensor_bytes.digest(tensor),
                values=tensor_bytes.tiny_values(tensor),
                outline=tensor_bytes.outline(tensor) if _is_quant_arg(node) else None,
            )
            self._last[key] = span, state, (constant := self.shared(constant))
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


def _describe(role: Role, tensor: torch.Tensor, **contents: Any) -> Constant:
    found = type_of(tensor)
    tensor_type = found if isinstance(found, TensorType) else None
    static = tensor_type is not None and all(isinstance(n, int) for n in tensor_type.shape)
    size = int(tensor.numel()) * tensor.element_size() if static else None
    return Constant(role[0], role[1], tensor_type, size, role[2], **contents)


def _is_quant_arg(node: fx.Node) -> bool:
    """Whether an op's schema calls it a scale or a zero point."""
    return any(
        value is node and name in _QUANT_ARGS
        for user in node.users
        if user.op == "call_function"
        for name, value in (
            *zip(describe(user.target)[1].parameters, user.args, strict=False),
            *user.kwargs.items(),
        )
    )
