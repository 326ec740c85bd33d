"""Reads a budget as a user writes it, such as `2MB`, and writes a figure as the cards do."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from graphscope.analysis.wording import byte_size, decibels
from graphscope.model import GraphscopeError

_NUMBER = r"((?:\d{1,3}(?:,\d{3})+|\d+(?:_\d+)*|(?=\.\d))(?:\.\d+)?(?:e\+?\d{1,2})?)"
"""A comma parts thousands and nothing else, so that `1,5MB` is not taken for 15 MB."""
_BYTES = {
    "": 1, "b": 1,
    "kb": 10**3, "mb": 10**6, "gb": 10**9,
    "kib": 2**10, "mib": 2**20, "gib": 2**30,
}  # fmt: skip
_LONGEST = 200
_MOST_DIGITS = 15


@dataclass(frozen=True, slots=True)
class Unit:
    parse: Callable[[str], float]
    write: Callable[[float], str]
    """It may round."""
    write_exactly: Callable[[float], str]
    write_apart: Callable[[float, float], str] | None = None
    """For a unit in which an exact value is too long to read."""

    def write_beside(self, value: float, limit: float | None) -> str:
        """So that it shows on which side of the limit it is."""
        if self.write_apart is None or limit is None or value == limit:
            return self.write_exactly(value)
        return self.write_apart(value, limit)

    def is_round(self, value: float) -> bool:
        """Whether `write` loses nothing of it."""
        return self.parse(self.write(value)) == value


def _size_from(text: str) -> int:
    """In whole bytes."""
    found = _match(rf"{_NUMBER} ?([a-z]*)", text)
    if found is None or found[2] not in _BYTES:
        raise GraphscopeError(
            f"{text!r} is no size: write a number of bytes, or a number with kB, MB, GB, KiB, "
            "MiB or GiB, such as 256kB or 1.5MiB"
        )
    return int(Decimal(found[1].replace(",", "")) * _BYTES[found[2]])


def _count_from(text: str) -> int:
    found = _match(r"\d+|\d{1,3}(?:,\d{3})+", text)
    if found is None:
        raise GraphscopeError(f"{text!r} is no count: write a whole number, such as 0 or 3")
    return int(found[0].replace(",", ""))


def _decibels_from(text: str) -> float:
    found = _match(r"([-+]?(?:\d+\.?\d*|\.\d+)) ?(?:db)?", text)
    if found is None:
        raise GraphscopeError(f"{text!r} is no SQNR: write a number of dB, such as 20 or 17.5")
    return float(found[1])


def _decibels_apart(value: float, limit: float) -> str:
    """With the fewest digits that tell it from the limit."""
    for digits in range(1, _MOST_DIGITS):
        if round(value, digits) != round(limit, digits):
            return f"{value:.{digits}f} dB"
    return f"{value!r} dB"


def _match(pattern: str, text: str) -> re.Match[str] | None:
    """A longer number is no budget, and may be too large for a float."""
    return re.fullmatch(pattern, text.strip().lower()) if len(text) <= _LONGEST else None


SIZE = Unit(_size_from, byte_size, "{:,} B".format)
COUNT = Unit(_count_from, "{:,}".format, "{:,}".format)
DECIBELS = Unit(_decibels_from, decibels, "{:.15g} dB".format, _decibels_apart)
