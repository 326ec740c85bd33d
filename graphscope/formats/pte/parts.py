"""Gives every byte of a program's files to a weight, a delegate, the program or padding."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from graphscope.formats.errors import DamagedError, quoted
from graphscope.formats.pte.files import File, Span
from graphscope.formats.pte.layout import Layout
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteDelegate, PteMethod, Tensor
from graphscope.model.pte import DELEGATE, PADDING, PROGRAM, WEIGHT, Part
from graphscope.plugins.registry import backend_of

_CHUNK = 1 << 20
_SAMPLE = 256


@dataclass(slots=True)
class _Claim:
    """What some bytes are for. The dicts serve as ordered sets."""

    kind: str
    name: str
    nodes: dict[str, None] = field(default_factory=dict)
    delegates: dict[str, None] = field(default_factory=dict)
    weights: range = range(0)
    """Where within a delegate's bytes its weights are."""
    calls: dict[str, None] = field(default_factory=dict)
    """Those of its delegates. They stand in where its own nodes are unknown."""


class _Claims:
    def __init__(self, layout: Layout, files: Sequence[File]) -> None:
        self._layout = layout
        self.by_file: dict[str, dict[Span, _Claim]] = {file.name: {} for file in files}
        self._by_key: dict[str, list[_Claim]] = defaultdict(list)
        self._delegates: dict[str, PteDelegate] = {}
        """By path."""
        self._calls: dict[str, str] = {}
        """By a delegate's path, that of its first call."""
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
                delegate_path = places.delegates[call.index]
                claim.nodes[path] = None
                claim.delegates[delegate_path] = None
                claim.weights = self._layout.contents_of(delegate).weights
                self._delegates[delegate_path] = delegate
                self._calls.setdefault(delegate_path, path)

    def add_named_data(self, delegate_path: str, key: str, nodes: Sequence[str]) -> None:
        for claim in self._by_key.get(key, ()):
            claim.delegates[delegate_path] = None
            claim.nodes.update(dict.fromkeys(nodes))
            claim.calls[self._calls[delegate_path]] = None
            delegate = self._delegates[delegate_path]
            if self._is_code(delegate, key):
                claim.kind, claim.name = DELEGATE, delegate.backend

    def _is_code(self, delegate: PteDelegate, key: str) -> bool:
        form = backend_of(delegate.backend).code_key
        if form is not None and re.fullmatch(form, key):
            return True
        return key in self._layout.contents_of(delegate).code_keys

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
        nodes, delegates = tuple(claim.nodes or claim.calls), tuple(claim.delegates)
        part = Part(claim.kind, span.size, claim.name, file.name, nodes, delegates)
        weights = Span(span.start + claim.weights.start, len(claim.weights))
        yield _Located(replace(part, bytes=span.size - weights.size), file, span)
        if weights.size:
            yield _Located(replace(part, kind=WEIGHT, bytes=weights.size), file, weights)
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
