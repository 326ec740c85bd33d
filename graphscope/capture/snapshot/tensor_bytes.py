"""Every read of a weight's memory, each made only after checking that the memory is still there.

A tensor may outlive its data. FSDP and ExecuTorch's CUDA backend resize storages to nothing, and
the file behind a memory-mapped weight may be overwritten. torch checks neither, and the process
would die. `numpy()` is never called on a user's tensor: its storage could not be resized after.
"""

import ctypes
import hashlib
import os

import torch

from graphscope.model import Plain, Text

TINY = 8
"""The most elements that a tensor may have for its values to be kept."""
_OUTLINE_RUNS = 64
_DIGEST_PIECES = 64
_DIGEST_PIECE_BYTES = 4096
_SAMPLED_WHOLE_BYTES = 4096
_SAMPLE_PIECE_BYTES = 64
_MAX_COPIED_BYTES = 1 << 26

_untraced = torch._C._DisableTorchDispatch


def has_plain_data(tensor: torch.Tensor) -> bool:
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor._is_zerotensor())
        and not torch._is_functional_tensor(tensor)
    )


def extent(tensor: torch.Tensor) -> range:
    """The bytes of its storage from its first element to the end of its last."""
    start = tensor.storage_offset() * tensor.element_size()
    size = tensor.nbytes
    if not tensor.is_contiguous():
        dimensions = zip(tensor.shape, tensor.stride(), strict=True)
        last = sum((length - 1) * stride for length, stride in dimensions)
        size = (last + 1) * tensor.element_size()
    return range(start, start + size)


def readable(tensor: torch.Tensor) -> bool:
    """False if the memory of a tensor with plain data is gone."""
    return not has_plain_data(tensor) or _holds(tensor.untyped_storage(), extent(tensor))


def _holds(storage: torch.UntypedStorage, span: range) -> bool:
    if not span:
        return True
    if storage.nbytes() < span.stop:
        return False
    if storage.resizable() or storage.device.type != "cpu":
        return True
    # It may be mapped from a file. Asked to copy a byte that is gone, the kernel gives an error.
    read_end, write_end = os.pipe()
    try:
        storage[span.stop - 1 : span.stop]._write_file(write_end, True, False, 1)
    except RuntimeError:
        return False
    finally:
        os.close(read_end)
        os.close(write_end)
    return True


def sample(storage: torch.UntypedStorage, span: range) -> bytes | None:
    """All of a short span; of a long one, its beginning, middle and end. None if it is gone."""
    if not (span and _holds(storage, span)):
        return None
    if len(span) <= _SAMPLED_WHOLE_BYTES:
        return _pieces(storage, span, 1, len(span))
    return _pieces(storage, span, 3, _SAMPLE_PIECE_BYTES)


def _pieces(storage: torch.UntypedStorage, span: range, count: int, size: int) -> bytes:
    """Evenly spaced pieces of a storage on the CPU, from the span's first byte to its last.

    No op runs, so no tracer sees the read.
    """
    address = storage.data_ptr()
    if address == 0:
        return b""
    pieces = []
    for number in range(count):
        start = span.start + number * (len(span) - size) // max(1, count - 1)
        pieces.append(ctypes.string_at(address + start, size))
    return b"".join(pieces)


def digest(tensor: torch.Tensor) -> str | None:
    """Hashes all of a small tensor, and evenly spaced pieces of a large one."""
    if not (has_plain_data(tensor) and readable(tensor)):
        return None
    if not (tensor.is_cpu and tensor.is_contiguous()):
        if tensor.nbytes > _MAX_COPIED_BYTES:
            return None
        with _untraced():
            tensor = tensor.detach().cpu().contiguous()
    storage = tensor.untyped_storage()
    span = extent(tensor)
    if len(span) > _DIGEST_PIECES * _DIGEST_PIECE_BYTES:
        data = _pieces(storage, span, _DIGEST_PIECES, _DIGEST_PIECE_BYTES)
    else:
        data = _pieces(storage, span, 1, len(span))
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:16]


def tiny_values(tensor: torch.Tensor) -> Plain:
    """The elements of a tiny tensor: one number for a scalar, else a flat tuple."""
    if not has_plain_data(tensor) or tensor.numel() > TINY or not readable(tensor):
        return None
    try:
        with _untraced():
            flat = tensor if tensor.dim() == 1 else tensor.detach().reshape(-1)
            values = flat.tolist()
    except (RuntimeError, TypeError):  # Packed and sub-byte dtypes have no Python numbers.
        return None
    items = tuple(Text(value) if isinstance(value, complex) else value for value in values)
    return items if tensor.dim() else items[0]


def outline(tensor: torch.Tensor) -> Plain:
    """The least and the greatest element in each of a few even runs. None for a tiny tensor."""
    if not has_plain_data(tensor) or tensor.numel() <= TINY or not readable(tensor):
        return None
    with _untraced():
        flat = tensor.detach().reshape(-1)
        if flat.is_floating_point() and flat.element_size() < 4:
            flat = flat.float()
        runs = flat.tensor_split(min(_OUTLINE_RUNS, len(flat)))
        return tuple((run.min().item(), run.max().item()) for run in runs)
