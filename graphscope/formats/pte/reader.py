"""Reads a `.pte`, with the `.ptd` files beside it that hold its weights, as one step."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from graphscope.formats.errors import BadFileError, quoted
from graphscope.formats.exported.stages import stage
from graphscope.formats.paths import cause_of
from graphscope.formats.pte.files import File, open_ptd, open_pte
from graphscope.formats.pte.flow import flow_of
from graphscope.formats.pte.graph import graph_of
from graphscope.formats.pte.parts import Layout, parts_of
from graphscope.formats.pte.plans import plan_of
from graphscope.formats.pte.program import PteDelegate, PteMethod, Tensor, read_methods
from graphscope.model import Lowered, Pte, Recording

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
        return self.file.seek(0, 2)

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(len(self))
        self.file.seek(start)
        return self.file.read(max(stop - start, 0))


def read(path: Path) -> Recording:
    with ExitStack() as stack:
        layout = Layout(open_pte(OnDisk(stack.enter_context(path.open("rb")))))
        methods = read_methods(layout.pte.root)
        gaps = [_NO_NAMES]
        external = {value.name for value in _tensors(methods) if value.external}
        data_files = list(_data_files(path, layout, methods, external, stack, gaps))
        named = {
            key: span for file in (layout.pte, *data_files) for key, span in file.named.items()
        }
        if missing := sorted(external - named.keys()):
            gaps.append(f"No .ptd beside it holds {quoted(missing)}: their bytes are not counted.")

        def lowered(delegate: PteDelegate) -> Lowered:
            weights = sum(span.size for span in {named[k] for k in layout.keys(delegate, named)})
            size = layout.of_delegate(delegate).size
            return Lowered(delegate.backend, size, delegate.compile_specs, weights=weights)

        graphs, placed, plans = {}, [], []
        holders: dict[str, dict[str, Sequence[str]]] = {}
        for method in methods:
            flow, prefix = flow_of(method), f"{method.name}/" if len(methods) > 1 else ""
            graphs[method.name], places = graph_of(method, flow, prefix, lowered)
            placed.append((method, places))
            plans.append(plan_of(method, flow, places))
            for number, graph in places.delegates.items():
                holders[graph] = dict.fromkeys(layout.keys(method.delegates[number], named), ())
        pte = Pte(0, parts_of(layout, data_files, placed, holders), tuple(plans))
    return Recording((stage(0, "executorch_program", {}, graphs),), gaps=(*gaps,), ptes=(pte,))


def _tensors(methods: Sequence[PteMethod]) -> Iterator[Tensor]:
    return (value for method in methods for value in method.values if isinstance(value, Tensor))


def _data_files(
    path: Path,
    layout: Layout,
    methods: Sequence[PteMethod],
    external: Collection[str],
    stack: ExitStack,
    gaps: list[str],
) -> Iterator[File]:
    """A program does not name its `.ptd` files: they are those that have a key that it lacks."""
    delegates = {delegate for method in methods for delegate in method.delegates}
    found = set(layout.pte.named)
    beside = filter(Path.is_file, path.parent.glob("*.ptd")) if external or delegates else ()
    for each in sorted(beside, key=lambda each: (each.stem != path.stem, each.name)):
        try:
            file = open_ptd(each.name, OnDisk(stack.enter_context(each.open("rb"))))
        except (BadFileError, OSError) as error:
            gaps.append(f"{quoted(each.name)}, beside it, cannot be read: {cause_of(error)}.")
            continue
        new = file.named.keys() - found
        if not new.isdisjoint(external) or any(layout.keys(d, new) for d in delegates):
            found |= new
            yield file
