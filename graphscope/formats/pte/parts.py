"""Gives every byte of a program's files to a weight, a delegate, the program or padding."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from graphscope.formats import limits
from graphscope.formats.errors import DamagedError, quoted
from graphscope.formats.flatbuffer import FlatTable
from graphscope.formats.pte import fields
from graphscope.formats.pte.files import File, Span
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteDelegate, PteMethod, Tensor, item
from graphscope.model.pte import DELEGATE, PADDING, PROGRAM, WEIGHT, Part

_CHUNK = 1 << 20
_SAMPLE = 256
_SEARCHED = 16 << 20
"""A delegate names its keys in its graph, which comes before any bulk data."""
_STRING = re.compile(rb"(?<=\0\0)[\w.:/-]{4,}")
"""A string in a flatbuffer, after the high bytes of its length."""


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
        self._bytes_searched = 0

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

    def strings_in(self, delegate: PteDelegate) -> tuple[str, ...]:
        """Among them is the key of all named data that the delegate asks for."""
        span = self.of_delegate(delegate)
        if span not in self._strings:
            self._bytes_searched += span.size
            if self._bytes_searched > len(self.pte.content):
                raise DamagedError("its delegates overlap")
            blob = self.pte.content[span.start : min(span.end, span.start + _SEARCHED)]
            self._strings[span] = tuple(map(bytes.decode, dict.fromkeys(_STRING.findall(blob))))
        self._strings_given += len(self._strings[span])
        limits.PTE_ARGUMENTS.check(self._strings_given)
        return self._strings[span]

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


@dataclass(slots=True)
class _Claim:
    """What some bytes are for. The dicts serve as ordered sets."""

    kind: str
    name: str
    nodes: dict[str, None] = field(default_factory=dict)
    delegates: dict[str, None] = field(default_factory=dict)


class _Claims:
    def __init__(self, layout: Layout, files: Sequence[File]) -> None:
        self._layout = layout
        self.by_file: dict[str, dict[Span, _Claim]] = {file.name: {} for file in files}
        self._by_key: dict[str, list[_Claim]] = defaultdict(list)
        for file in files:
            for key, span in file.named.items():
                self._by_key[key].append(self._claim(file, span, WEIGHT, key))

    def add_tensors(self, method: PteMethod, places: Places) -> None:
        for number, value in enumerate(method.values):
            if not isinstance(value, Tensor):
                continue
            for claim in self._of_tensor(value):
                if number in places.values:
                    claim.nodes[places.values[number]] = None

    def add_delegates(self, method: PteMethod, places: Places) -> None:
        for call, path in zip(method.calls, places.calls, strict=False):
            if call.kind == DELEGATE:
                delegate = method.delegates[call.index]
                span = self._layout.of_delegate(delegate)
                claim = self._claim(self._layout.pte, span, DELEGATE, delegate.backend)
                claim.nodes[path] = None
                claim.delegates[places.delegates[call.index]] = None

    def add_named_data(self, delegate_path: str, key: str, nodes: Sequence[str]) -> None:
        for claim in self._by_key.get(key, ()):
            claim.delegates[delegate_path] = None
            claim.nodes.update(dict.fromkeys(nodes))

    def _of_tensor(self, tensor: Tensor) -> list[_Claim]:
        if tensor.external:
            return self._by_key.get(tensor.name, [])
        if not tensor.data:
            return []
        noun = "buffer" if tensor.place else "constant"
        name = tensor.name or f"{noun} {tensor.data}"
        return [self._claim(self._layout.pte, self._layout.of_tensor(tensor), WEIGHT, name)]

    def _claim(self, file: File, span: Span, kind: str, name: str) -> _Claim:
        return self.by_file[file.name].setdefault(span, _Claim(kind, name))


@dataclass(frozen=True, slots=True)
class _Located:
    part: Part
    file: File
    span: Span
    """Empty for the program and for padding, which are not in one piece."""


def parts_of(
    layout: Layout,
    data_files: Sequence[File],
    methods: Sequence[tuple[PteMethod, Places]],
    holders: Mapping[str, Mapping[str, Sequence[str]]],
) -> tuple[Part, ...]:
    """`holders` gives, for a delegate's graph and a key, the nodes that the data is for."""
    files = (layout.pte, *data_files)
    claims = _Claims(layout, files)
    for method, places in methods:
        claims.add_tensors(method, places)
        claims.add_delegates(method, places)
    for delegate_path, nodes_by_key in holders.items():
        for key, nodes in nodes_by_key.items():
            claims.add_named_data(delegate_path, key, nodes)
    located: list[_Located] = []
    for file in files:
        located += _parts_in(file, claims.by_file[file.name])
    return _with_copies(located)


def _parts_in(file: File, claims: Mapping[Span, _Claim]) -> Iterator[_Located]:
    spans = sorted(span for span in claims if span.size)
    for span, following in pairwise(spans):
        if span.end > following.start:
            first, second = quoted(claims[span].name), quoted(claims[following].name)
            raise DamagedError(f"{first} and {second} overlap")
    inline_size = sum(span.size for span in spans if span.start < file.flatbuffer_size)
    program_size = file.flatbuffer_size - inline_size
    yield _Located(Part(PROGRAM, program_size, PROGRAM, file.name), file, Span(0, 0))
    for span in spans:
        claim = claims[span]
        nodes, delegates = tuple(claim.nodes), tuple(claim.delegates)
        part = Part(claim.kind, span.size, claim.name, file.name, nodes, delegates)
        yield _Located(part, file, span)
    padding = len(file.content) - program_size - sum(span.size for span in spans)
    if padding:
        yield _Located(Part(PADDING, padding, PADDING, file.name), file, Span(0, 0))


def _with_copies(located: Sequence[_Located]) -> tuple[Part, ...]:
    """Marks each weight that has the same bytes as an earlier one."""
    parts = [entry.part for entry in located]
    for numbers in _alike_weights(located):
        first_with: dict[bytes, int] = {}
        for number in numbers:
            digest = _digest(located[number].file, located[number].span)
            if digest is None:
                continue
            if digest in first_with:
                parts[number] = replace(parts[number], copy_of=first_with[digest])
            else:
                first_with[digest] = number
    return tuple(parts)


def _alike_weights(located: Sequence[_Located]) -> list[list[int]]:
    """Groups of weights that agree in size and in a sample. Only those are read in full."""
    weights = {number: entry for number, entry in enumerate(located) if entry.part.kind == WEIGHT}
    sizes = Counter(weight.span.size for weight in weights.values())
    groups: dict[tuple[int, bytes], list[int]] = defaultdict(list)
    for number, weight in weights.items():
        span = weight.span
        if sizes[span.size] > 1:
            middle = span.start + span.size // 2
            sample = weight.file.content[middle : min(middle + _SAMPLE, span.end)]
            groups[span.size, sample].append(number)
    return [numbers for numbers in groups.values() if len(numbers) > 1]


def _digest(file: File, span: Span) -> bytes | None:
    """None for one number repeated: two tensors of zeros need not be the same weight."""
    digest = hashlib.sha1(usedforsecurity=False)
    element = file.content[span.start : min(span.start + 8, span.end)]
    is_uniform = True
    for start in range(span.start, span.end, _CHUNK):
        chunk = file.content[start : min(start + _CHUNK, span.end)]
        digest.update(chunk)
        if is_uniform:
            repeated = element * (len(chunk) // len(element) + 1)
            is_uniform = repeated.startswith(chunk)
    return None if is_uniform else digest.digest()
