"""Finds the bytes of each delegate and each constant in a `.pte`, and looks into the delegates'."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.formats import limits
from graphscope.formats.errors import DamagedError
from graphscope.formats.flatbuffer import FlatTable
from graphscope.formats.pte import fields
from graphscope.formats.pte.files import File, Span
from graphscope.formats.pte.program import PteDelegate, Tensor, item
from graphscope.model.graph import delegate_digest
from graphscope.plugins.blob import BlobContents, check_contents
from graphscope.plugins.guard import PackageError, code_of
from graphscope.plugins.registry import backend_of

_SEARCHED = 16 << 20
"""A delegate names its keys in its graph, which comes before any bulk data."""
_MOST_HASHED = 16 << 20
_STRING = re.compile(rb'(?:\A|(?<=\0\0)|(?<=[\n"]))[\w.:/-]{4,}')
"""A string after the high bytes of its length, on a line of its own, or in JSON."""


@dataclass(frozen=True, slots=True)
class _TensorSegment:
    """A segment that holds several tensors."""

    span: Span
    offsets: tuple[int, ...]


class Layout:
    """Where in the `.pte` each delegate's and each constant's bytes are."""

    def __init__(self, pte: File) -> None:
        self.pte = pte
        root, program = pte.root, fields.Program
        lists = (
            program.CONSTANT_BUFFER,
            program.BACKEND_DELEGATE_DATA,
            program.MUTABLE_DATA_SEGMENTS,
        )
        limits.PTE_PARTS.check(sum(map(root.count, lists)))
        self._inline_constants = _inline_data(root, program.CONSTANT_BUFFER)
        self._inline_delegates = _inline_data(root, program.BACKEND_DELEGATE_DATA)
        self._constants = self._tensor_segment(root.table(program.CONSTANT_SEGMENT))
        self._mutables = list(map(self._tensor_segment, root.tables(program.MUTABLE_DATA_SEGMENTS)))
        self._strings: dict[Span, tuple[str, ...]] = {}
        self._strings_given = 0
        self._digests: dict[Span, str] = {}
        self._contents: dict[Span, BlobContents] = {}
        self._blobs_read: set[Span] = set()
        self._bytes_in_blobs = 0
        self.gaps: dict[str, str] = {}
        """By the id of a backend whose package could not read its blob."""

    def of_delegate(self, delegate: PteDelegate) -> Span:
        spans = self._inline_delegates if delegate.inline else self.pte.segments
        return item(spans, delegate.data, "data of a delegate")

    def of_tensor(self, tensor: Tensor) -> Span:
        if tensor.place:
            segment = item(self._mutables, tensor.mutable_segment, "mutable segment")
        elif self._constants.offsets:
            segment = self._constants
        else:
            return _within(item(self._inline_constants, tensor.data, "constant"), 0, tensor)
        return _within(segment.span, item(segment.offsets, tensor.data, "constant"), tensor)

    def contents_of(self, delegate: PteDelegate) -> BlobContents:
        """What its bytes state, if its backend's format is known."""
        backend = backend_of(delegate.backend)
        if backend.read_blob is None:
            return BlobContents()
        span = self.of_delegate(delegate)
        if span not in self._contents:
            blob = self._blob(span, span.size)
            try:
                with code_of(backend.package, "read_blob"):
                    contents = backend.read_blob(blob)
                    check_contents(contents, len(blob))
            except PackageError as error:
                contents = BlobContents()
                self.gaps.setdefault(delegate.backend, str(error))
            self._contents[span] = contents
        return self._contents[span]

    def digest_of(self, delegate: PteDelegate) -> str | None:
        """None for a large one, which would make the file slow to open."""
        span = self.of_delegate(delegate)
        if span.size <= _MOST_HASHED and span not in self._digests:
            self._digests[span] = delegate_digest(self._blob(span, span.size))
        return self._digests.get(span)

    def strings_in(self, delegate: PteDelegate) -> tuple[str, ...]:
        """Among them is the key of all named data that the delegate asks for."""
        span = self.of_delegate(delegate)
        if span not in self._strings:
            self._strings[span] = tuple(dict.fromkeys(_strings(self._blob(span, _SEARCHED))))
        in_specs = (text for _, text in delegate.compile_specs)
        strings = (*self.contents_of(delegate).keys, *self._strings[span], *in_specs)
        self._strings_given += len(strings)
        limits.PTE_ARGUMENTS.check(self._strings_given)
        return strings

    def _blob(self, span: Span, most_bytes: int) -> bytes:
        if span not in self._blobs_read:
            self._blobs_read.add(span)
            self._bytes_in_blobs += span.size
            if self._bytes_in_blobs > len(self.pte.content):
                raise DamagedError("its delegates overlap")
        return self.pte.content[span.start : min(span.end, span.start + most_bytes)]

    def _tensor_segment(self, table: FlatTable | None) -> _TensorSegment:
        offsets = table.numbers(fields.SubsegmentOffsets.OFFSETS, "Q") if table else ()
        if table is None or not offsets:
            return _TensorSegment(Span(0, 0), ())
        number = table.number(fields.SubsegmentOffsets.SEGMENT_INDEX, "I")
        return _TensorSegment(item(self.pte.segments, number, "segment"), offsets)


def _inline_data(root: FlatTable, list_field: int) -> list[Span]:
    """Each table in such a list has its bytes as its one field."""
    return [Span(*table.span(0)) for table in root.tables(list_field)]


def _within(segment: Span, offset: int, tensor: Tensor) -> Span:
    if offset + tensor.bytes > segment.size:
        raise DamagedError(f"constant {tensor.data} ends after the data that holds it")
    return Span(segment.start + offset, tensor.bytes)


def _strings(blob: bytes) -> Iterator[str]:
    for match in _STRING.finditer(blob):
        length = int.from_bytes(blob[max(match.start() - 4, 0) : match.start()], "little")
        # A string with no zero after it may run into other bytes, and only its length ends it.
        yield (match[0][:length] if length else match[0]).decode()
