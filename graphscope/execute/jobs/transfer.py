"""Pickles the values that pass between graphscope and its own child processes."""

import ctypes
import pickle
from collections.abc import Sequence
from typing import IO, Any

import torch

from graphscope.execute.copies import storage_of


def dump(value: object, file: IO[bytes], known: Sequence[object] = ()) -> None:
    """Of a `known` object, which the reader has too, only its place in that list is written."""
    _Pickler(file, known).dump(value)
    file.flush()


def load(file: IO[bytes], known: Sequence[object] = ()) -> Any:
    return _Unpickler(file, known).load()


class _Pickler(pickle.Pickler):
    """Writes a tensor's memory as it is. torch's own way copies it three times on each side."""

    def __init__(self, file: IO[bytes], known: Sequence[object]) -> None:
        super().__init__(file, protocol=5)
        self._places = {id(value): place for place, value in enumerate(known)}

    def persistent_id(self, value: Any) -> int | None:
        return self._places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.UntypedStorage):
            memory = (ctypes.c_char * value.nbytes()).from_address(value.data_ptr())
            return _storage, (pickle.PickleBuffer(memory),)
        if storage_of(value) is None:
            return NotImplemented
        tensor = value.detach().resolve_conj().resolve_neg().cpu()
        # A small view should not bring all of its base along.
        if tensor.untyped_storage().nbytes() > 2 * tensor.nbytes:
            tensor = tensor.clone()
        layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
        return _tensor, (tensor.untyped_storage(), tensor.dtype, *layout)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], known: Sequence[object]) -> None:
        super().__init__(file)
        self._known = known

    def persistent_load(self, place: int) -> Any:
        return self._known[place]


def _storage(memory: bytearray) -> torch.UntypedStorage:
    if not memory:
        return torch.empty(0).untyped_storage()
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()


def _tensor(
    storage: torch.UntypedStorage,
    dtype: torch.dtype,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> torch.Tensor:
    return torch.empty(0, dtype=dtype).set_(storage, offset, shape, strides)
