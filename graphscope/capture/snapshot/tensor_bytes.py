"""Every read of a weight's memory, each made only after checking that the memory is still there.

A tensor may outlive its data. FSDP and ExecuTorch's CUDA backend resize storages to nothing, and
the file behind a memory-mapped weight may be overwritten. torch checks neither, and the process
would die. `numpy()` is never called on a user's tensor: its storage could not be resized after.
"""

import hashlib
import io
import os

import torch

from graphscope.model import Plain, Text

TINY = 8
"""The most elements that a tensor may have for its values to be kept."""
_RUNS = 64
_CHUNK, _CHUNKS = 4096, 64
_SAMPLE = 64
_MAX_COPY = 1 << 26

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
    start, size = tensor.storage_offset() * tensor.element_size(), tensor.nbytes
    if not tensor.is_contiguous():
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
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
    pipe = os.pipe()
    try:
        storage[span.stop - 1 : span.stop]._write_file(pipe[1], True, False, 1)
    except RuntimeError:
        return False
    finally:
        os.close(pipe[0])
        os.close(pipe[1])
    return True


def sample(storage: torch.UntypedStorage, span: range) -> bytes | None:
    """All of a short span; of a long one, its beginning, middle and end. None if it is gone."""
    if not (span and _holds(storage, span)):
        return None
    if len(span) <= _CHUNK:
        return _pieces(storage, span, 1, len(span))
    return _pieces(storage, span, 3, _SAMPLE)


def _pieces(storage: torch.UntypedStorage, span: range, count: int, size: int) -> bytes:
    """Evenly spaced, from the first byte to the last. No op runs, so no tracer sees the read."""
    copy = io.BytesIO()
    for piece in range(count):
        start = span.start + piece * (len(span) - size) // max(1, count - 1)
        storage[start : start + size]._write_file(copy, False, False, 1)
    return copy.getvalue()


def digest(tensor: torch.Tensor) -> str | None:
    """Hashes all of a small tensor, and evenly spaced pieces of a large one."""
    if not (has_plain_data(tensor) and readable(tensor)):
        return None
    if not (tensor.is_cpu and tensor.is_contiguous()):
        if tensor.nbytes > _MAX_COPY:
            return None
        with _untraced():
            tensor = tensor.detach().cpu().contiguous()
    span = extent(tensor)
    pieces = (_CHUNKS, _CHUNK) if len(span) > _CHUNK * _CHUNKS else (bool(span), len(span))
    data = _pieces(tensor.untyped_storage(), span, *pieces)
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:16]


def tiny_values(tensor: torch.Tensor) -> Plain:
    """The elements of a tiny tensor: one number for a scalar, else a flat tuple."""
    if not has_plain_data(tensor) or tensor.numel() > TINY or not readable(tensor):
        return None
    try:
        with _untraced():
            values = (tensor if tensor.dim() == 1 else tensor.detach().reshape(-1)).tolist()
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
        flat = flat.float() if flat.is_floating_point() and flat.element_size() < 4 else flat
        runs = flat.tensor_split(min(_RUNS, len(flat)))
        return tuple((run.min().item(), run.max().item()) for run in runs)
