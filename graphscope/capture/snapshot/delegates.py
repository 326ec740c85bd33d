"""Reads what a backend made of a partition."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from graphscope.capture.snapshot.plain import plain
from graphscope.model import Lowered, spec_text
from graphscope.model.graph import delegate_digest
from graphscope.model.text import shortened


class DelegateOrigin(NamedTuple):
    """What a round knows of a delegate, and the delegate itself does not."""

    tag: str | None = None
    round: int | None = None
    round_step: int | None = None


class StoredBuffer(NamedTuple):
    number: int
    size: int


class _Hashed(NamedTuple):
    blob: bytes
    digest: str


_hashed: WeakKeyDictionary[Any, _Hashed] = WeakKeyDictionary()
"""By lowered module. A delegate is read anew for each stage, and its blob may hold all weights."""


def read_lowered(module: Any, origin: DelegateOrigin) -> Lowered:
    """`module` is a LoweredBackendModule."""
    meta = getattr(module, "meta", None) or {}
    buffers = set(named_data(module).values())  # Several keys may name one buffer.
    return Lowered(
        str(module.backend_id),
        len(module.processed_bytes),
        tuple((str(spec.key), _spec_text(spec.value)) for spec in module.compile_specs),
        plain(meta.get("_delegate_info_meta")),
        tag=origin.tag,
        round=origin.round,
        round_step=origin.round_step,
        weights=sum(buffer.size for buffer in buffers),
        digest=_digest(module),
    )


def _digest(module: Any) -> str | None:
    """A user's backend may return anything. ExecuTorch will complain of that itself."""
    blob = module.processed_bytes
    if not isinstance(blob, bytes):
        return delegate_digest(blob) if isinstance(blob, bytearray) else None
    if module not in _hashed or _hashed[module].blob is not blob:
        _hashed[module] = _Hashed(blob, delegate_digest(blob))
    return _hashed[module].digest


def named_data(module: Any) -> dict[str, StoredBuffer]:
    """By key, the buffers that a delegate keeps outside its blob."""
    store = module.named_data_store_output
    if store is None:
        return {}
    buffers = {}
    for entries in (store.pte_data, *store.external_data.values()):
        for key, entry in entries.items():
            buffers[key] = StoredBuffer(entry.buffer_index, len(store.buffers[entry.buffer_index]))
    return buffers


def _spec_text(value: object) -> str:
    if not isinstance(value, bytes | bytearray):
        return shortened(str(value))
    return shortened(spec_text(bytes(value)))
