"""Chooses the names of a script's variables. The lowering may use one name for several things."""

import builtins
from collections.abc import Collection


class Variables:
    def __init__(self, reserved: Collection[str]) -> None:
        self._taken = {*reserved, *vars(builtins)}
        self._by_name: dict[tuple[str, int], str] = {}
        """By the user's name and the id of the value."""
        self._first: dict[int, str] = {}
        """By the id of the value."""
        self._values: list[object] = []
        """Keeps them alive, so that no other object gets their ids."""

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self._by_name.values())

    def standing_for(self, name: str, value: object) -> str | None:
        """The variable for the user's variable with this name and value, if there is one yet."""
        return self._by_name.get((name, id(value)))

    def first_with(self, value: object) -> str | None:
        """The first variable that was given this very object."""
        return self._first.get(id(value))

    def add(self, name: str, value: object) -> str:
        """A new variable. It is called `name` if that is free."""
        variable = name
        number = 1
        while variable in self._taken:
            number += 1
            variable = f"{name}_{number}"
        self.add_as(variable, name, value)
        return variable

    def add_as(self, variable: str, name: str, value: object) -> None:
        self._taken.add(variable)
        self._by_name[name, id(value)] = variable
        self._first.setdefault(id(value), variable)
        self._values.append(value)
