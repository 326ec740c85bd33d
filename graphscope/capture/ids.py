"""The ids of live nodes, kept by address: a weak reference to each would burden the collector."""

from typing import Any

MOST_PENDING = 512


class Ids:
    """Has to be told of every new node, in any thread, since an address may be used again.

    A look into a large table costs ten times as much between two traced operators as in a loop.
    So news is put aside, and entered when the table is next asked for.
    """

    def __init__(self) -> None:
        self.pending: list[Any] = []
        """New nodes, and pairs of a node and the one whose id it takes unless it has one."""
        self._table: dict[int, int] = {}
        self._last = 0

    def catch_up(self) -> dict[int, int]:
        """Lets go of the pending nodes, and gives the ids by address."""
        table = self._table
        if self.pending:
            for item in self.pending:
                if type(item) is not tuple:
                    table.pop(id(item), None)
                else:
                    new, old = map(id, item)
                    table.setdefault(new, table.get(old) or table.setdefault(old, self.fresh()))
            self.pending.clear()
        return table

    def forget(self, node: object) -> None:
        self._table.pop(id(node), None)

    def fresh(self) -> int:
        self._last += 1
        return self._last
