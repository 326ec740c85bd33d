"""Opens the headers of a `.pte` or a `.ptd`, and says where its segments are."""

import struct
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from graphscope.formats import limits
from graphscope.formats.errors import BadFileError, DamagedError, quoted
from graphscope.formats.flatbuffer import Flatbuffer, FlatTable
from graphscope.formats.pte import fields
from graphscope.formats.pte.program import Tensor, item, short_dtype_of

_PTE_FORMAT = b"ET12"
_PTD_FORMAT = b"FT01FH01"
_PTE_HEADER_SIZE = 32
_PTD_HEADER_SIZE = 40


class Content(Protocol):
    """A file's bytes, which need not be in one piece."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class Span(NamedTuple):
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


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
    layouts: dict[str, FlatTable]
    """The dtype and the shape of that data, where the file states them."""

    def fits(self, tensor: Tensor) -> bool:
        """Whether the data under an external tensor's name can be that tensor's."""
        layout = self.layouts.get(tensor.name)
        if layout is None:
            return self.named[tensor.name].size == tensor.bytes
        limits.PTE_RANK.check(layout.length(fields.TensorLayout.SIZES))
        dtype = short_dtype_of(layout.number(fields.TensorLayout.SCALAR_TYPE, "b"))
        shape = layout.numbers(fields.TensorLayout.SIZES, "i")
        return dtype == tensor.dtype and shape == tensor.shape


def open_pte(content: Content) -> File:
    head = content[:_PTE_HEADER_SIZE]
    if head[4:8] != _PTE_FORMAT:
        raise BadFileError(
            f"it is a .pte in format {quoted(head[4:8])}; graphscope reads {_PTE_FORMAT!r}"
        )
    _require(_PTE_HEADER_SIZE, len(content), "its header")
    if head[8:10] == b"eh":
        flatbuffer_size, segment_base = struct.unpack_from("<2Q", head, 16)
    else:  # A program with no segments has no extended header.
        flatbuffer_size, segment_base = len(content), 0
    return _file("", content, flatbuffer_size, segment_base, fields.Program)


def open_ptd(name: str, content: Content) -> File:
    head = content[:_PTD_HEADER_SIZE]
    if head[4:12] != _PTD_FORMAT:
        raise BadFileError(
            f"it is in format {quoted(head[4:12])}; graphscope reads {_PTD_FORMAT!r}"
        )
    _require(_PTD_HEADER_SIZE, len(content), "its header")
    start, size, segment_base = struct.unpack_from("<3Q", head, 16)
    return _file(name, content, start + size, segment_base, fields.FlatTensor)


def _file(
    name: str,
    content: Content,
    flatbuffer_size: int,
    segment_base: int,
    root_fields: type[fields.Program] | type[fields.FlatTensor],
) -> File:
    _require(flatbuffer_size, len(content), "its flatbuffer")
    limits.FLATBUFFER.check(flatbuffer_size)
    root = Flatbuffer(content[:flatbuffer_size]).root()
    limits.PTE_PARTS.check(root.count(root_fields.SEGMENTS))
    limits.PTE_PARTS.check(root.count(root_fields.NAMED_DATA))
    segments: list[Span] = []
    for number, table in enumerate(root.tables(root_fields.SEGMENTS)):
        start = segment_base + table.number(fields.DataSegment.OFFSET, "Q")
        span = Span(start, table.number(fields.DataSegment.SIZE, "Q"))
        if span.size:
            _require(span.end, len(content), f"segment {number}")
            if span.start < flatbuffer_size:
                raise DamagedError(f"segment {number} begins inside the flatbuffer")
        segments.append(span)
    named = {}
    layouts = {}
    for table in root.tables(root_fields.NAMED_DATA):
        key = table.text(fields.NamedData.KEY)
        named[key] = item(segments, table.number(fields.NamedData.SEGMENT_INDEX, "I"), "segment")
        if layout := table.table(fields.NamedData.TENSOR_LAYOUT):
            layouts[key] = layout
    return File(name, content, root, flatbuffer_size, tuple(segments), named, layouts)


def _require(end: int, length: int, what: str) -> None:
    if end > length:
        raise BadFileError(
            f"it is cut short or damaged: {what} ends at byte {end:,}, and the file at {length:,}"
        )
