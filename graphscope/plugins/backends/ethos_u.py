"""Arm's Ethos-U backend. Its blob is a row of named blocks, which `arm_vela.py` writes."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from graphscope.plugins.backend import Backend
from graphscope.plugins.blob import BlobContents

_HEADER = struct.Struct("<16sI?11x")
_ALIGNMENT = 16


class _Block(NamedTuple):
    name: bytes
    place: range
    is_external: bool
    """It holds only the key of its data."""


def _blocks(blob: bytes) -> Iterator[_Block]:
    """Those that are whole."""
    position = 0
    while position + _HEADER.size <= len(blob):
        name, size, is_external = _HEADER.unpack_from(blob, position)
        start = position + _HEADER.size
        if start + size > len(blob):
            return
        yield _Block(name.rstrip(b"\0"), range(start, start + size), is_external)
        position = start + size + -size % _ALIGNMENT


def _read_blob(blob: bytes) -> BlobContents:
    if not blob.startswith(b"vela_bin_stream\0"):
        return BlobContents()
    inline = {}
    keys = {}
    for block in _blocks(blob):
        if block.is_external:
            keys[block.name] = blob[block.place.start : block.place.stop].decode(errors="replace")
        else:
            inline[block.name] = block.place

    def number(name: bytes) -> int | None:
        place = inline.get(name)
        if place is None or len(place) != 4:
            return None
        return int.from_bytes(blob[place.start : place.stop], "little")

    return BlobContents(
        scratch=number(b"scratch_size"),
        state=number(b"persistent_size") or 0,
        weights=inline.get(b"weight_data", range(0)),
        keys=tuple(keys.values()),
        code_keys=tuple(key for name, key in keys.items() if name != b"weight_data"),
    )


ETHOS_U = Backend(ids=("EthosUBackend",), read_blob=_read_blob, counts_ticks=True)
