"""Reads what a backend made of a partition."""

from typing import Any

from graphscope.capture.snapshot.plain import plain
from graphscope.model import Lowered, spec_text
from graphscope.model.text import shortened


def read_lowered(module: Any) -> Lowered:
    """The facts that a LoweredBackendModule holds itself. Its tag and round are not among them."""
    meta = getattr(module, "meta", None) or {}
    return Lowered(
        str(module.backend_id),
        len(module.processed_bytes),
        tuple((str(spec.key), _spec_text(spec.value)) for spec in module.compile_specs),
        plain(meta.get("_delegate_info_meta")),
        weights=sum(dict(named_data(module).values()).values()),
    )


def named_data(module: Any) -> dict[str, tuple[int, int]]:
    """By key, the number and the size of each buffer that a delegate keeps outside its blob."""
    store = module.named_data_store_output
    files = (store.pte_data, *store.external_data.values()) if store else ()
    return {
        key: (entry.buffer_index, len(store.buffers[entry.buffer_index]))
        for entries in files
        for key, entry in entries.items()
    }


def _spec_text(value: object) -> str:
    if not isinstance(value, bytes | bytearray):
        return shortened(str(value))
    return shortened(spec_text(bytes(value)))
