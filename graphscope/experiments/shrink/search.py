"""Delta debugging: finds a short part of a list on which a test still holds."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def minimized(items: list[T], holds: Callable[[list[T]], bool]) -> list[T]:
    """`holds(items)` is true. At the end, no single item can be taken out."""
    size = len(items) // 2
    while size:
        start, shrunk = 0, False
        while start < len(items):
            rest = items[:start] + items[start + size :]
            if rest and holds(rest):
                items, shrunk = rest, True
            else:
                start += size
        if size > 1 or not shrunk:
            size = min(size // 2, len(items) // 2) or int(size > 1)
    return items
