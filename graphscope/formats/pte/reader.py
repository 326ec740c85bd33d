"""Reads a `.pte`, with the `.ptd` files beside it that hold its weights, as one step."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from graphscope.formats.errors import BadFileError, quoted
from graphscope.formats.exported.stages import stage
from graphscope.formats.paths import cause_of
from graphscope.formats.pte.data_files import Choice, Wanted, choose
from graphscope.formats.pte.files import File, Span, open_ptd, open_pte
from graphscope.formats.pte.flow import flow_of
from graphscope.formats.pte.graph import graph_of
from graphscope.formats.pte.installed import installed
from graphscope.formats.pte.layout import Layout
from graphscope.formats.pte.parts import parts_of
from graphscope.formats.pte.plans import plan_of
from graphscope.formats.pte.program import PteDelegate, PteMethod, Tensor, read_methods
from graphscope.model import Lowered, Pte, Recording
from graphscope.plugins.installed import facts_of, load_backends
from graphscope.plugins.registry import backend_of

MARKER = rb"....ET\d\d"

_NO_NAMES = (
    "A .pte keeps no names, modules or source lines, and not the ops inside a delegate. "
    "Its views, and which of a delegate's arguments are results, are inferred."
)


@dataclass(frozen=True, slots=True)
class OnDisk:
    """Reads only what is asked for. Unlike a memory map, it survives a file that shrinks."""

    file: BinaryIO

    def __len__(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(len(self))
        self.file.seek(start)
        return self.file.read(max(stop - start, 0))


class _NamedData:
    """The data that a program asks for by key, in all its files."""

    def __init__(self, layout: Layout, data_files: Sequence[File]) -> None:
        self._layout = layout
        self.spans: dict[str, Span] = {}
        for file in (layout.pte, *data_files):
            self.spans |= file.named

    def keys_of(self, delegate: PteDelegate) -> list[str]:
        if not self.spans:  # Searching a large delegate takes time.
            return []
        return [text for text in self._layout.strings_in(delegate) if text in self.spans]

    def missing_keys_of(self, delegate: PteDelegate) -> list[str]:
        """They can be told from its other strings only where the form of its keys is known."""
        keys = list(self._layout.contents_of(delegate).keys)
        if form := backend_of(delegate.backend).weight_key:
            keys += [text for text in self._layout.strings_in(delegate) if re.fullmatch(form, text)]
        return [key for key in keys if key not in self.spans]

    def lowered(self, delegate: PteDelegate) -> Lowered:
        spans = {self.spans[key] for key in self.keys_of(delegate)}
        weights = None if self.missing_keys_of(delegate) else sum(span.size for span in spans)
        size = self._layout.of_delegate(delegate).size
        digest = self._layout.digest_of(delegate)
        specs = delegate.compile_specs
        return Lowered(delegate.backend, size, specs, weights=weights, digest=digest)


def read(path: Path) -> Recording:
    with ExitStack() as open_files:
        layout = Layout(open_pte(OnDisk(open_files.enter_context(path.open("rb")))))
        methods = read_methods(layout.pte.root)
        packages = load_backends()
        choice = _data_files(path, layout, methods, open_files)
        recording = _recording(layout, methods, choice)
    gaps = (*recording.gaps, *packages.gaps, *layout.gaps.values())
    return replace(recording, gaps=gaps, backends=facts_of(packages))


def _recording(layout: Layout, methods: Sequence[PteMethod], choice: Choice) -> Recording:
    named = _NamedData(layout, choice.files)
    graphs = {}
    placed = []
    plans = []
    holders: dict[str, dict[str, Sequence[str]]] = {}
    for method in methods:
        flow = flow_of(method)
        prefix = f"{method.name}/" if len(methods) > 1 else ""
        graphs[method.name], places = graph_of(method, flow, prefix, named.lowered)
        placed.append((method, places))
        plans.append(plan_of(method, flow, places, layout))
        for number, delegate_path in places.delegates.items():
            holders[delegate_path] = dict.fromkeys(named.keys_of(method.delegates[number]), ())
    missing = _missing_keys(methods, named)
    gaps = [_NO_NAMES, *choice.gaps]
    if missing:
        gaps.append(f"No .ptd beside it holds {quoted(missing)}: their bytes are not counted.")
    parts = parts_of(layout, choice.files, placed, holders)
    pte = Pte(0, parts, tuple(plans), missing=tuple(missing), executorch=installed().version)
    return Recording((stage(0, "executorch_program", {}, graphs),), gaps=tuple(gaps), ptes=(pte,))


def _external_tensors(methods: Sequence[PteMethod]) -> list[Tensor]:
    values = (value for method in methods for value in method.values)
    return [value for value in values if isinstance(value, Tensor) and value.external]


def _delegates(methods: Sequence[PteMethod]) -> set[PteDelegate]:
    return {delegate for method in methods for delegate in method.delegates}


def _wanted(layout: Layout, methods: Sequence[PteMethod]) -> Wanted:
    in_pte = layout.pte.named.keys()
    tensors = [tensor for tensor in _external_tensors(methods) if tensor.name not in in_pte]
    strings = {text for delegate in _delegates(methods) for text in layout.strings_in(delegate)}
    return Wanted(tensors, strings - in_pte)


def _missing_keys(methods: Sequence[PteMethod], named: _NamedData) -> list[str]:
    missing = {tensor.name for tensor in _external_tensors(methods)} - named.spans.keys()
    for delegate in _delegates(methods):
        missing.update(named.missing_keys_of(delegate))
    return sorted(missing)


def _data_files(
    pte_path: Path, layout: Layout, methods: Sequence[PteMethod], open_files: ExitStack
) -> Choice:
    paths = [path for path in sorted(pte_path.parent.glob("*.ptd")) if path.is_file()]
    if not paths or not (_external_tensors(methods) or _delegates(methods)):
        return Choice((), ())
    candidates = []
    unreadable = []
    for path in paths:
        try:
            content = OnDisk(open_files.enter_context(path.open("rb")))
            candidates.append(open_ptd(path.name, content))
        except (BadFileError, OSError) as error:
            unreadable.append(f"{quoted(path.name)}, beside it, cannot be read: {cause_of(error)}.")
    choice = choose(candidates, _wanted(layout, methods), own_name=f"{pte_path.stem}.ptd")
    return Choice(choice.files, (*unreadable, *choice.gaps))
