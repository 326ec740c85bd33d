"""Version 1 of the format: the model's records under their own field names, which stay for good."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from graphscope import model
from graphscope.formats.codecs import DELTAS, Codec, CodecsByType, as_array, member, optional
from graphscope.formats.errors import DamagedError, expected
from graphscope.formats.gscope.nodes import NodeTable
from graphscope.formats.gscope.tables import RowTable, ValueTable
from graphscope.model.backend import BackendFacts, QuantMeta

FORMAT = "graphscope"
VERSION = 1
MANIFEST = "graphscope.json"

_TYPES = {"dtype": model.TensorType, "items": model.TupleType, "text": model.OtherType}
"""Each by the field that only it has."""


def _size(size: Any) -> int | str:
    if isinstance(size, str) or type(size) is int:
        return size
    raise expected("a size", size)


def _write_lineage(lineage: model.Lineage) -> dict[str, list[int]]:
    return {
        "ids": DELTAS.write(lineage),
        "counts": list(map(len, lineage.values())),
        "parents": DELTAS.write(chain.from_iterable(lineage.values())),
    }


def _read_lineage(data: Any) -> model.Lineage:
    ids = member(data, "ids", DELTAS.read)
    parents = member(data, "parents", DELTAS.read)
    counts = member(data, "counts", as_array)
    if any(type(count) is not int or count < 0 for count in counts):
        raise expected("counts", counts)
    if len(counts) != len(ids) or sum(counts) != len(parents):
        raise DamagedError("the counts do not fit the ids and the parents")
    remaining = iter(parents)
    return {id_: tuple(islice(remaining, count)) for id_, count in zip(ids, counts, strict=True)}


def _rows_of(table: RowTable) -> Codec:
    """A long run of references, such as a graph's nodes."""

    def write(values: Iterable[Any]) -> Any:
        return DELTAS.write(map(table.number, values))

    return Codec(write, lambda data: tuple(table.lookup_all(DELTAS.read(data))))


def _value_type(codecs: CodecsByType) -> Codec:
    def write(value_type: model.ValueType) -> Any:
        return codecs[type(value_type)].write(value_type)

    def read(data: Any) -> Any:
        for key, kind in _TYPES.items():
            if type(data) is dict and key in data:
                return codecs[kind].read(data)
        raise expected("a type", data)

    return Codec(write, read)


class Schema:
    """The tables of one file, and the codec of its recording, which refers to them."""

    def __init__(self) -> None:
        codecs = CodecsByType()
        codecs[int | str] = Codec(_size, _size)
        codecs[model.ValueType] = _value_type(codecs)

        self.values = ValueTable()
        plain = self.values.reference
        specs = RowTable("spec", codecs[model.Spec])
        constant = codecs.record(model.Constant, values=plain, outline=plain)
        signature = codecs.record(model.Signature, inputs=_rows_of(specs), outputs=_rows_of(specs))
        self.shared = {
            "values": self.values,
            "types": RowTable("type", codecs[model.ValueType]),
            "operators": RowTable("operator", codecs[model.Operator]),
            "sources": RowTable("source", codecs[model.Source]),
            "constants": RowTable("constant", constant),
            "specs": specs,
            "signatures": RowTable("signature", signature),
        }
        """Those of `tables.json`. Each refers only to itself and to the ones before it."""
        self.nodes = NodeTable(self.values, self.shared)
        self.graphs = RowTable("graph", merge=False)
        self.tables = {**self.shared, "nodes": self.nodes, "graphs": self.graphs}

        codecs[model.Signature] = self.shared["signatures"].reference
        codecs[model.Lowered] = codecs.record(model.Lowered, info=plain)
        # A graph's row refers to other graphs, so its codec is made after its table.
        codecs[model.Graph] = self.graphs.reference
        self.graphs.row = codecs.record(model.Graph, nodes=_rows_of(self.nodes), ids=DELTAS)
        names = codecs[model.FrozenDict[tuple[str, ...]]]
        codecs[QuantMeta] = codecs.record(QuantMeta, names=names)
        self.backends = codecs[tuple[BackendFacts, ...]]
        lineage = optional(Codec(_write_lineage, _read_lineage))
        self.recording = codecs.record(model.Recording, lineage=lineage)
