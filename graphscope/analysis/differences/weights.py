"""Reads each module's largest weight from a graph, as it is or as it is about to be quantized."""

from dataclasses import dataclass

from graphscope.analysis.facts.modules import Reader, reader_of
from graphscope.analysis.quant import quant_args
from graphscope.model import Constant, Graph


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
