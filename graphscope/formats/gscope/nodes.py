"""The table of nodes, stored by column: it holds most of a trace, and columns read fastest."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import Tally
from graphscope.formats.codecs import DELTAS, member
from graphscope.formats.errors import DamagedError, expected, quoted
from graphscope.formats.gscope.tables import RowTable, ValueTable
from graphscope.model import FrozenDict, Node

_NONE = -1


class NodeTable(RowTable):
    def __init__(self, values: ValueTable, shared: Mapping[str, RowTable]) -> None:
        super().__init__("node", merge=False)
        self._values = values
        # In the order of Node's fields: each one's table, and the types that a value may have.
        self._columns: dict[str, tuple[RowTable, tuple[type, ...]]] = {
            "name": (values, (str,)),
            "op": (values, (str,)),
            "target": (values, (str,)),
            "args": (values, (tuple,)),
            "kwargs": (values, (FrozenDict,)),
            "operator": (shared["operators"], ()),
            "type": (shared["types"], ()),
            "meta": (values, (FrozenDict,)),
            "tag": (values, (str, type(None))),
            "constant": (shared["constants"], ()),
            "module": (values, (tuple,)),
            "source": (shared["sources"], ()),
        }
        self.tally = Tally(limits.NODES, b",", len(self._columns))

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
        columns = [self._column(name, column) for name, column in numbers.items()]
        for number in set(numbers["module"]):
            if not all(isinstance(name, str) for name in self._values.objects[number]):
                raise expected("module names", self._values.objects[number]).within("module")
        size = self._values.sizes.__getitem__
        limits.ARGUMENTS_SIZE.check(sum(map(size, numbers["args"] + numbers["kwargs"])))
        self.objects.update(enumerate(map(Node, *columns)))

    def _write(self, value: Node) -> list[int]:
        row = []
        for name, (table, kinds) in self._columns.items():
            field = getattr(value, name)
            row.append(_NONE if field is None and not kinds else table.number(field))
        return row

    def _column(self, name: str, numbers: Sequence[int]) -> list[Any]:
        table, kinds = self._columns[name]
        try:
            if not kinds:
                found = {n: table.lookup(n) for n in set(numbers) if n != _NONE}
                return list(map(found.get, numbers))
            column = table.lookup_all(numbers)
            for kind in set(map(type, column)):
                if not issubclass(kind, kinds):
                    wrong = next(value for value in column if type(value) is kind)
                    raise DamagedError(f"{quoted(wrong)} cannot be a node's {name}")
        except DamagedError as error:
            raise error.within(name) from None
        return column
