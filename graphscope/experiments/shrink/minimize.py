"""Delta debugging: finds a short part of a list on which a test still holds."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def minimized(items: list[T], holds: Callable[[list[T]], bool]) -> list[T]:
    """`holds(items)` must be true. No single item can be taken out of the result."""
    chunk = len(items) // 2
    while chunk > 1:
        items = _without_needless_chunks(items, chunk, holds)
        chunk = max(1, min(chunk, len(items)) // 2)
    # Once an item has gone, one that was needed before may be needed no more.
    while True:
        fewer = _without_needless_chunks(items, 1, holds)
        if len(fewer) == len(items):
            return items
        items = fewer


def _without_needless_chunks(
    items: list[T], chunk: int, holds: Callable[[list[T]], bool]
) -> list[T]:
    start = 0
    while start < len(items):
        rest = items[:start] + items[start + chunk :]
        if rest and holds(rest):
            items = rest
        else:
            start += chunk
    return items
