"""Opens the headers of a `.pte` or a `.ptd`, and says where its segments are."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from graphscope.formats import limits
from graphscope.formats.errors import BadFileError, DamagedError, quoted
from graphscope.formats.flatbuffer import Flatbuffer, FlatTable
from graphscope.formats.pte.program import item

_PTE, _PTD = b"ET12", b"FT01FH01"
_HEADERS = 40


class Content(Protocol):
    """A file's bytes, which need not be in one piece."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class Span(NamedTuple):
    start: int
    size: int


@dataclass(frozen=True, slots=True)
class File:
    name: str
    """Empty for the `.pte`."""
    content: Content
    root: FlatTable
    flatbuffer_size: int
    """With the headers."""
    segments: tuple[Span, ...]
    named: dict[str, Span]
    """Data that delegates or tensors ask for by key."""


def open_pte(content: Content) -> File:
    if (head := content[:_HEADERS])[4:8] != _PTE:
        raise BadFileError(f"it is a .pte in format {quoted(head[4:8])}; graphscope reads {_PTE!r}")
    size, base = len(content), 0
    _require(32, size, "its header")
    if head[8:10] == b"eh":
        size, base = struct.unpack_from("<2Q", head, 16)
    return _file("", content, size, base, fields=(4, 7))


def open_ptd(name: str, content: Content) -> File:
    if (head := content[:_HEADERS])[4:12] != _PTD:
        raise BadFileError(f"it is in format {quoted(head[4:12])}; graphscope reads {_PTD!r}")
    _require(_HEADERS, len(content), "its header")
    start, size, base = struct.unpack_from("<3Q", head, 16)
    return _file(name, content, start + size, base, fields=(1, 2))


def _file(name: str, content: Content, size: int, base: int, fields: tuple[int, int]) -> File:
    """`fields` are the root's segments and its named data."""
    _require(size, len(content), "its flatbuffer")
    limits.FLATBUFFER.check(size)
    root = Flatbuffer(content[:size]).root()
    limits.PTE_PARTS.check(max(map(root.count, fields)))
    segments = tuple(_segments(root.tables(fields[0]), base, size, len(content)))
    named = {
        each.text(0): item(segments, each.number(1, "I"), "segment")
        for each in root.tables(fields[1])
    }
    return File(name, content, root, size, segments, named)


def _segments(tables: Iterator[FlatTable], base: int, first: int, length: int) -> Iterator[Span]:
    for number, table in enumerate(tables):
        span = Span(base + table.number(0, "Q"), table.number(1, "Q"))
        if span.size:
            _require(span.start + span.size, length, f"segment {number}")
            if span.start < first:
                raise DamagedError(f"segment {number} begins inside the flatbuffer")
        yield span


def _require(end: int, length: int, what: str) -> None:
    if end > length:
        raise BadFileError(
            f"it is cut short or damaged: {what} ends at byte {end:,}, and the file at {length:,}"
        )
