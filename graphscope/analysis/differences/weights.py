"""Reads each module's weights: from a graph, as they are or are about to be, and from its files."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from graphscope.analysis.facts.modules import Reader, reader_of
from graphscope.analysis.figures import ResultFacts
from graphscope.analysis.quant import quant_args
from graphscope.model import Constant, Graph
from graphscope.model.pte import WEIGHT


@dataclass(frozen=True, slots=True)
class Weight:
    dtype: str
    bytes: int

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith(("f", "bf"))


def largest_weights(graph: Graph) -> dict[str, Weight]:
    """By module."""
    largest: dict[str, Weight] = {}
    for _, level in graph.graphs():
        for node in level.nodes:
            constant = node.constant
            if constant is None or constant.dtype is None or not constant.size:
                continue
            reader = reader_of(level, node)
            if reader is None or not (module := _module(constant, reader)):
                continue
            if module not in largest or constant.size > largest[module].bytes:
                largest[module] = Weight(_planned_dtype(reader) or constant.dtype, constant.size)
    return largest


def storage_of(
    weights_in: Callable[[Graph], Mapping[str, Weight]], module: str, graph: Graph
) -> tuple[str | None, int]:
    """The dtype of a module's weight, and how many delegates hold it."""
    weight = weights_in(graph).get(module)
    delegates = (level for _, level in graph.graphs() if level.lowered)
    holders = sum(module in weights_in(delegate) for delegate in delegates)
    return weight.dtype if weight else None, holders


def bytes_by_module(files: ResultFacts, other: ResultFacts) -> Counter[str]:
    """Only for the modules that both can tell of. The rest is under the empty name.

    A copy of a weight counts for the module of the first.
    """
    untold = _untold_modules(files, other) | _untold_modules(other, files)
    sizes: Counter[str] = Counter()
    for row in files.parts:
        first = row if row.same_as is None else files.parts[row.same_as]
        if row.part.kind == WEIGHT and first.module and first.module not in untold:
            sizes[first.module] += row.part.bytes
        else:
            sizes[""] += row.part.bytes
    return sizes


def _untold_modules(files: ResultFacts, other: ResultFacts) -> set[str | None]:
    """The other side's modules of which a bare `.pte`, with its unnamed weights, cannot tell."""
    named = {row.module for row in files.parts if row.part.kind == WEIGHT}
    if not files.result.is_bare_file or None not in named:
        return set()
    return {row.module for row in other.parts} - named


def _module(constant: Constant, reader: Reader) -> str:
    """A tensor that a pass made belongs to the module that reads it."""
    holder, _, attribute = constant.name.rpartition(".")
    if attribute.startswith("_") and reader.node.module:
        return reader.node.module[-1]
    return holder


def _planned_dtype(reader: Reader) -> str | None:
    is_observer = "observer" in reader.node.meta
    for args in quant_args(reader.node):
        if args.dtype and (is_observer or args.role == reader.role):
            return args.dtype
    return None
