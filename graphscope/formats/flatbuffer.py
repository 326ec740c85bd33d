"""Reads a flatbuffer field by field, and checks every offset against its end."""

import struct
from collections.abc import Iterator
from typing import Any

from graphscope.formats.errors import DamagedError

# Tables may share a vector, so a small file could otherwise take any time to read.
_MOST_READINGS = 4


class Flatbuffer:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._allowance = _MOST_READINGS * len(data)
        self._layouts: dict[int, tuple[int, ...]] = {}

    def root(self, start: int = 0) -> "FlatTable":
        return FlatTable(self, self.follow(start))

    def unpack(self, code: str, position: int, count: int = 1) -> tuple[Any, ...]:
        layout = f"<{count}{code}"
        self.require(position, struct.calcsize(layout))
        return struct.unpack_from(layout, self.data, position)

    def follow(self, position: int) -> int:
        """Where the offset at `position` leads."""
        (offset,) = self.unpack("I", position)
        return position + int(offset)

    def require(self, position: int, size: int) -> None:
        end = len(self.data)
        if position < 0 or position + size > end:
            raise DamagedError(
                f"{size:,} bytes at {position:,} lie outside its flatbuffer of {end:,} bytes"
            )

    def count_reading(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise DamagedError("its tables overlap, and hold far more than its length allows")

    def layout(self, position: int) -> tuple[int, ...]:
        """A vtable: where each field is within a table, or 0."""
        if position not in self._layouts:
            (size,) = self.unpack("H", position)
            if size < 4 or size % 2:
                raise DamagedError(f"there is no table's layout at {position:,}")
            self.count_reading(size)
            self._layouts[position] = self.unpack("H", position, size // 2)[2:]
        return self._layouts[position]


class FlatTable:
    """A field is named by its number in the schema, where a union counts as two."""

    __slots__ = ("_buffer", "_layout", "_position")

    def __init__(self, buffer: Flatbuffer, position: int) -> None:
        self._buffer = buffer
        self._position = position
        (distance_to_layout,) = buffer.unpack("i", position)
        self._layout = buffer.layout(position - distance_to_layout)

    def number(self, field: int, code: str, default: float = 0) -> Any:
        """`code` is its type as `struct` names it."""
        position = self.place(field)
        return self._buffer.unpack(code, position)[0] if position else default

    def table(self, field: int) -> "FlatTable | None":
        position = self.place(field)
        return FlatTable(self._buffer, self._buffer.follow(position)) if position else None

    def span(self, field: int, item_size: int = 1) -> tuple[int, int]:
        """Where a vector's items begin, and how many there are."""
        position = self.place(field)
        if not position:
            return 0, 0
        start = self._buffer.follow(position)
        (count,) = self._buffer.unpack("I", start)
        self._buffer.require(start + 4, count * item_size)
        return start + 4, count

    def count(self, field: int) -> int:
        """The length of a vector of tables, or of other items of four bytes."""
        _, count = self.span(field, 4)
        return count

    def length(self, field: int) -> int:
        """The length of a vector, whatever its items are."""
        _, length = self.span(field)
        return length

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        size = struct.calcsize("<" + code)
        start, count = self.span(field, size)
        self._buffer.count_reading(count * size)
        return self._buffer.unpack(code, start, count)

    def tables(self, field: int) -> Iterator["FlatTable"]:
        start, _ = self.span(field, 4)
        for index, offset in enumerate(self.numbers(field, "I")):
            yield FlatTable(self._buffer, start + 4 * index + offset)

    def content(self, field: int) -> bytes:
        content: bytes = self.numbers(field, "s")[0]
        return content

    def text(self, field: int) -> str:
        return self.content(field).decode(errors="replace")

    def place(self, field: int) -> int:
        """Where in the buffer a field is; 0 if it is left out."""
        offset = self._layout[field] if field < len(self._layout) else 0
        return self._position + offset if offset else 0
