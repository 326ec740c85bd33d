"""The table of nodes, stored by column: it holds most of a trace, and columns read fastest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import Tally
from graphscope.formats.codecs import DELTAS, member
from graphscope.formats.errors import DamagedError, expected, quoted, reading
from graphscope.formats.gscope.tables import RowTable, ValueTable
from graphscope.model import FrozenDict, Node
from graphscope.model.backend import QuantMeta, quant_meta_in

_NONE = -1


@dataclass(frozen=True, slots=True)
class _RecordColumn:
    """A field that holds a record, or None."""

    table: RowTable

    def number(self, record: object) -> int:
        return _NONE if record is None else self.table.number(record)

    def read(self, name: str, numbers: Sequence[int]) -> list[Any]:
        records = {number: self.table.lookup(number) for number in set(numbers) - {_NONE}}
        return list(map(records.get, numbers))


@dataclass(frozen=True, slots=True)
class _ValueColumn:
    """A field that holds a plain value of one of these types."""

    table: ValueTable
    types: tuple[type, ...]

    def number(self, value: object) -> int:
        return self.table.number(value)

    def read(self, name: str, numbers: Sequence[int]) -> list[Any]:
        values = self.table.lookup_all(numbers)
        for kind in set(map(type, values)):
            if not issubclass(kind, self.types):
                wrong = next(value for value in values if type(value) is kind)
                raise DamagedError(f"{quoted(wrong)} cannot be a node's {name}")
        return values


class NodeTable(RowTable):
    def __init__(self, values: ValueTable, shared: Mapping[str, RowTable]) -> None:
        super().__init__("node", merge=False)
        self._values = values
        self._columns: dict[str, _RecordColumn | _ValueColumn] = {
            "name": _ValueColumn(values, (str,)),
            "op": _ValueColumn(values, (str,)),
            "target": _ValueColumn(values, (str,)),
            "args": _ValueColumn(values, (tuple,)),
            "kwargs": _ValueColumn(values, (FrozenDict,)),
            "operator": _RecordColumn(shared["operators"]),
            "type": _RecordColumn(shared["types"]),
            "meta": _ValueColumn(values, (FrozenDict,)),
            "tag": _ValueColumn(values, (str, NoneType)),
            "constant": _RecordColumn(shared["constants"]),
            "module": _ValueColumn(values, (tuple,)),
            "source": _RecordColumn(shared["sources"]),
        }
        """In the order of Node's fields."""
        self.tally = Tally(limits.NODES, b",", len(self._columns))
        self.quant_meta: Sequence[QuantMeta] = ()
        """That of the recording's backends. A node's share follows from its meta's keys."""

    def columns(self) -> dict[str, list[int]]:
        return {
            name: DELTAS.write(row[position] for row in self.rows)
            for position, name in enumerate(self._columns)
        }

    def fill(self, rows: Any) -> None:
        numbers = {name: member(rows, name, DELTAS.read) for name in self._columns}
        if len(set(map(len, numbers.values()))) > 1:
            raise DamagedError("the columns differ in length")
        limits.NODES.check(len(numbers["name"]))
        fields = {}
        for name, column in self._columns.items():
            with reading(name):
                fields[name] = column.read(name, numbers[name])
        for number in set(numbers["module"]):
            modules = self._values.objects[number]
            if not all(isinstance(name, str) for name in modules):
                raise expected("module names", modules).within("module")
        arguments = numbers["args"] + numbers["kwargs"]
        limits.ARGUMENTS_SIZE.check(sum(self._values.sizes[number] for number in arguments))
        if self.quant_meta:
            fields["quant_meta"] = [quant_meta_in(meta, self.quant_meta) for meta in fields["meta"]]
        self.objects.update(enumerate(map(Node, *fields.values())))

    def _write(self, value: Node) -> list[int]:
        return [column.number(getattr(value, name)) for name, column in self._columns.items()]
