"""Tells, before the work is done, that a part of the page will equal an earlier one."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Shortcut(Generic[Result]):
    """Does a piece of work once for each key.

    A key must hold all that the work reads. To check that, the tests write pages the long way too.
    """

    def __init__(self, work: Callable[..., Result]) -> None:
        self._work = work
        self._results: dict[Hashable, Result] = {}

    def take(self, key: Hashable, *arguments: object) -> Result:
        """The key None stands for work that is not worth a key, or for which none is complete."""
        if key is None:
            return self._work(*arguments)
        result = self._results.get(key)
        if result is None:
            result = self._results[key] = self._work(*arguments)
        return result
