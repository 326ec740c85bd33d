"""Version 1 of the format: the model's records under their own field names, which stay for good."""

from collections.abc import Iterable
from itertools import chain, islice, repeat
from typing import Any

from graphscope import model
from graphscope.formats.codecs import DELTAS, Codec, Records, as_array, member, optional
from graphscope.formats.errors import DamagedError, expected
from graphscope.formats.gscope.nodes import NodeTable
from graphscope.formats.gscope.tables import RowTable, ValueTable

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
    ids, parents = member(data, "ids", DELTAS.read), member(data, "parents", DELTAS.read)
    counts = member(data, "counts", as_array)
    if not {int}.issuperset(map(type, counts)) or min(counts, default=0) < 0:
        raise expected("counts", counts)
    if len(counts) != len(ids) or sum(counts) != len(parents):
        raise DamagedError("the counts do not fit the ids and the parents")
    return dict(zip(ids, map(tuple, map(islice, repeat(iter(parents)), counts)), strict=True))


def _rows_of(table: RowTable) -> Codec:
    """A long run of references, such as a graph's nodes."""

    def write(values: Iterable[Any]) -> Any:
        return DELTAS.write(map(table.number, values))

    return Codec(write, lambda data: tuple(table.lookup_all(DELTAS.read(data))))


class Schema:
    """The tables of one file, and the codec of its recording, which refers to them."""

    def __init__(self) -> None:
        def read_type(data: Any) -> Any:
            for key, kind in _TYPES.items():
                if type(data) is dict and key in data:
                    return records[kind].read(data)
            raise expected("a type", data)

        any_type = Codec(lambda value: records[type(value)].write(value), read_type)
        records: Records = Records({model.ValueType: any_type, int | str: Codec(_size, _size)})
        values = self.values = ValueTable()
        plain, specs = values.reference, RowTable("spec", records[model.Spec])
        signature = records.of(model.Signature, inputs=_rows_of(specs), outputs=_rows_of(specs))
        # In the order in which they are read: each refers only to itself and those above it.
        self.shared = shared = {
            "values": values,
            "types": RowTable("type", any_type),
            "operators": RowTable("operator", records[model.Operator]),
            "sources": RowTable("source", records[model.Source]),
            "constants": RowTable(
                "constant", records.of(model.Constant, values=plain, outline=plain)
            ),
            "specs": specs,
            "signatures": RowTable("signature", signature),
        }
        self.nodes, self.graphs = NodeTable(values, shared), RowTable("graph", merge=False)
        records[model.Signature] = shared["signatures"].reference
        records[model.Lowered] = records.of(model.Lowered, info=plain)
        records[model.Graph] = self.graphs.reference
        self.graphs.row = records.of(model.Graph, nodes=_rows_of(self.nodes), ids=DELTAS)
        self.tables = {**shared, "nodes": self.nodes, "graphs": self.graphs}
        lineage = optional(Codec(_write_lineage, _read_lineage))
        self.recording = records.of(model.Recording, lineage=lineage)
