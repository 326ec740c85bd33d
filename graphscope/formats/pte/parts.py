"""Gives every byte of a program's files to a weight, a delegate, the program or padding."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from graphscope.formats import limits
from graphscope.formats.errors import DamagedError, quoted
from graphscope.formats.flatbuffer import FlatTable
from graphscope.formats.pte.files import File, Span
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteDelegate, PteMethod, Tensor, item
from graphscope.model.pte import DELEGATE, PADDING, PROGRAM, WEIGHT, Part

_CHUNK = 1 << 20
_SAMPLE = 256
_SEARCHED = 16 << 20
"""A delegate names its keys in its graph, which comes before any bulk data."""
_WORD = re.compile(rb"(?<=\0\0)[\w.:/-]{4,}")
"""A string in a flatbuffer, after the high bytes of its length."""


class Layout:
    """Where in the `.pte` each delegate's and each constant's bytes are."""

    def __init__(self, pte: File) -> None:
        self.pte, root = pte, pte.root
        limits.PTE_PARTS.check(root.count(2) + root.count(3) + root.count(6))
        self._inline_constants = [Span(*each.span(0)) for each in root.tables(2)]
        self._inline_delegates = [Span(*each.span(0)) for each in root.tables(3)]
        self._constants = self._offsets(root.table(5))
        self._mutables = [self._offsets(each) for each in root.tables(6)]
        self._words: dict[Span, tuple[str, ...]] = {}
        self._words_read = 0
        self._unsearched = len(pte.content)

    def of_delegate(self, delegate: PteDelegate) -> Span:
        spans = self._inline_delegates if delegate.inline else self.pte.segments
        return item(spans, delegate.data, "data of a delegate")

    def of_tensor(self, tensor: Tensor) -> Span:
        if tensor.place:
            segment, offsets = item(self._mutables, tensor.mutable_segment, "mutable segment")
        elif self._constants[1]:
            segment, offsets = self._constants
        else:
            segment = item(self._inline_constants, tensor.data, "constant")
            return _within(segment, 0, tensor)
        return _within(segment, item(offsets, tensor.data, "constant"), tensor)

    def keys(self, delegate: PteDelegate, named: Collection[str]) -> list[str]:
        """The named data that a delegate asks for: it has each key in it as text."""
        span = self.of_delegate(delegate)
        if named and span not in self._words:
            self._unsearched -= span.size
            if self._unsearched < 0:
                raise DamagedError("its delegates overlap")
            blob = self.pte.content[span.start : span.start + min(span.size, _SEARCHED)]
            self._words[span] = tuple(map(bytes.decode, dict.fromkeys(_WORD.findall(blob))))
        words = self._words.get(span, ())
        self._words_read += len(words)
        limits.PTE_ARGUMENTS.check(self._words_read)
        return [word for word in words if word in named]

    def _offsets(self, table: FlatTable | None) -> tuple[Span, tuple[int, ...]]:
        offsets = table.numbers(1, "Q") if table else ()
        if table is None or not offsets:
            return Span(0, 0), ()
        return item(self.pte.segments, table.number(0, "I"), "segment"), offsets


def _within(segment: Span, offset: int, tensor: Tensor) -> Span:
    if offset + tensor.bytes > segment.size:
        raise DamagedError(f"constant {tensor.data} ends after the data that holds it")
    return Span(segment.start + offset, tensor.bytes)


@dataclass(slots=True)
class _Claim:
    kind: str
    name: str
    nodes: dict[str, None] = field(default_factory=dict)
    delegates: dict[str, None] = field(default_factory=dict)


def parts_of(
    layout: Layout,
    data_files: Sequence[File],
    methods: Sequence[tuple[PteMethod, Places]],
    holders: Mapping[str, Mapping[str, Sequence[str]]],
) -> tuple[Part, ...]:
    """`holders` gives, for a delegate's graph and a key, the nodes that the data is for."""
    files = (layout.pte, *data_files)
    claims: dict[str, dict[Span, _Claim]] = {file.name: {} for file in files}

    def claim(file: File, span: Span, kind: str, name: str) -> _Claim:
        return claims[file.name].setdefault(span, _Claim(kind, name))

    named: dict[str, list[_Claim]] = defaultdict(list)
    for file in files:
        for key, span in file.named.items():
            named[key].append(claim(file, span, WEIGHT, key))
    for method, places in methods:
        for number, value in enumerate(method.values):
            if isinstance(value, Tensor) and (value.external or value.data):
                name = value.name or f"{'buffer' if value.place else 'constant'} {value.data}"
                held = (
                    named.get(name, [])
                    if value.external
                    else [claim(layout.pte, layout.of_tensor(value), WEIGHT, name)]
                )
                for each in held if number in places.values else ():
                    each.nodes[places.values[number]] = None
        for call, path in zip(method.calls, places.calls, strict=False):
            if call.kind == DELEGATE:
                delegate, graph = method.delegates[call.index], places.delegates[call.index]
                blob = claim(layout.pte, layout.of_delegate(delegate), DELEGATE, delegate.backend)
                blob.nodes[path] = blob.delegates[graph] = None
    for graph, keys in holders.items():
        for key, nodes in keys.items():
            for each in named.get(key, ()):
                each.delegates[graph] = None
                each.nodes.update(dict.fromkeys(nodes))
    return _with_copies([row for file in files for row in _parts(file, claims[file.name])])


def _parts(file: File, claims: Mapping[Span, _Claim]) -> Iterator[tuple[Part, File, Span]]:
    spans = sorted(span for span in claims if span.size)
    for span, following in pairwise(spans):
        if span.start + span.size > following.start:
            names = (quoted(claims[each].name) for each in (span, following))
            raise DamagedError(f"{' and '.join(names)} overlap")
    inline = sum(span.size for span in spans if span.start < file.flatbuffer_size)
    own = file.flatbuffer_size - inline
    yield Part(PROGRAM, own, PROGRAM, file.name), file, Span(0, 0)
    for span in spans:
        each = claims[span]
        part = Part(each.kind, span.size, each.name, file.name, (*each.nodes,), (*each.delegates,))
        yield part, file, span
    if padding := len(file.content) - own - sum(span.size for span in spans):
        yield Part(PADDING, padding, PADDING, file.name), file, Span(0, 0)


def _with_copies(rows: Sequence[tuple[Part, File, Span]]) -> tuple[Part, ...]:
    """Only weights that agree in size and in a sample are read in full."""
    sizes = Counter(part.bytes for part, _, _ in rows if part.kind == WEIGHT)
    alike: dict[tuple[int, bytes], list[int]] = defaultdict(list)
    for number, (part, file, (start, size)) in enumerate(rows):
        if part.kind == WEIGHT and sizes[size] > 1:
            middle = start + size // 2
            alike[size, file.content[middle : min(middle + _SAMPLE, start + size)]].append(number)
    parts = [part for part, _, _ in rows]
    for numbers in alike.values():
        first: dict[bytes, int] = {}
        for number in numbers if len(numbers) > 1 else ():
            if (digest := _digest(*rows[number][1:])) and first.setdefault(digest, number) < number:
                parts[number] = replace(parts[number], copy_of=first[digest])
    return tuple(parts)


def _digest(file: File, span: Span) -> bytes | None:
    """None for one number repeated: two tensors of zeros are not for that the same weight."""
    digest, uniform, end = hashlib.sha1(usedforsecurity=False), True, span.start + span.size
    element = file.content[span.start : min(span.start + 8, end)]
    for start in range(span.start, end, _CHUNK):
        digest.update(chunk := file.content[start : min(start + _CHUNK, end)])
        uniform = uniform and (element * (len(chunk) // len(element) + 1)).startswith(chunk)
    return None if uniform else digest.digest()
