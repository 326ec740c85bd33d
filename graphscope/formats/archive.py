"""Reads JSON out of a zip, within the limits, whatever the zip's headers claim."""

import io
import json
import zipfile
import zlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

from graphscope.formats import limits
from graphscope.formats.errors import BadFileError, DamagedError, quoted

_CHUNK = 1 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
"""Turns each bracket into 1 or -1, as a signed byte."""
_ENCRYPTED = 1
"""The flag of a zip's entry."""


class Tally(NamedTuple):
    """Counts things in JSON while it is unpacked, so that too many are refused before parsing."""

    limit: limits.Limit
    mark: bytes
    marks_per_item: int = 1


class Archive:
    """A zip's files by name. The limits count all that is read from it."""

    def __init__(self, file: io.RawIOBase | io.BytesIO) -> None:
        try:
            self._file = zipfile.ZipFile(_BoundedReads(file))
        except _ZIP_ERRORS:
            raise BadFileError(
                "it is a truncated or damaged zip; copy or download it again"
            ) from None
        named = {entry.filename.replace("\\", "/"): entry for entry in self._file.infolist()}
        self._entries = {name: entry for name, entry in named.items() if not _is_litter(name)}
        self._bytes = 0
        self._values = 0
        self._containers = 0

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def folders_with(self, name: str) -> list[str]:
        """The prefixes under which `name` is found: zipping a folder again adds one."""
        return [
            entry.removesuffix(name)
            for entry in self._entries
            if entry == name or entry.endswith(f"/{name}")
        ]

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def check_size(self, names: list[str]) -> None:
        """Refuses at once if `names` together are too large to be read."""
        limits.UNPACKED.check(self._bytes + sum(self._entry(name).file_size for name in names))

    def head(self, name: str, size: int) -> bytes:
        with self._opened(name) as member:
            return member.read(size)

    def json(self, name: str, tally: Tally | None = None) -> Any:
        self.check_size([name])
        data = bytearray()
        marks = 0
        with self._opened(name) as member:
            while chunk := member.read(_CHUNK):
                self._count(chunk)
                if tally:
                    marks += chunk.count(tally.mark)
                    tally.limit.check(marks // tally.marks_per_item)
                data += chunk
        return parse_json(data, quoted(name))

    def embedded_json(self, text: str) -> Any:
        """Parses JSON that a member holds as a string."""
        data = bytearray(text, "utf-8", "replace")
        self._count(data)
        return parse_json(data, quoted(text))

    def _count(self, chunk: bytes | bytearray) -> None:
        """Parsed JSON can take twenty times its size, so its parts are counted beforehand."""
        self._bytes += len(chunk)
        self._values += chunk.count(b",")
        self._containers += chunk.count(b"[") + chunk.count(b"{")
        limits.UNPACKED.check(self._bytes)
        limits.JSON_VALUES.check(self._values)
        limits.JSON_CONTAINERS.check(self._containers)

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self._entries:
            raise DamagedError(f"{quoted(name)} is missing")
        return self._entries[name]

    @contextmanager
    def _opened(self, name: str) -> Iterator[io.BufferedIOBase]:
        entry = self._entry(name)
        if entry.flag_bits & _ENCRYPTED:
            raise BadFileError("it is encrypted; zip it again without a password")
        # zipfile unpacks the other methods with no bound on the size of a piece.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFileError("it uses an unusual compression method; zip it again with deflate")
        try:
            with self._file.open(entry) as member:
                assert isinstance(member, io.BufferedIOBase)
                yield member
        except _ZIP_ERRORS as error:
            raise DamagedError(
                f"{quoted(name)} cannot be unpacked ({quoted(str(error))})"
            ) from None


class _BoundedReads(io.BufferedReader):
    """zipfile takes the list of entries in one read, and then spends long on each."""

    def read(self, size: int | None = -1, /) -> bytes:
        limits.DIRECTORY.check(size or 0)
        return super().read(size)


def _is_litter(name: str) -> bool:
    """Folders, and what macOS adds to a zip."""
    base = name.rpartition("/")[2]
    return base in ("", ".DS_Store") or base.startswith("._") or "__MACOSX/" in name


def parse_json(data: bytes | bytearray, what: str) -> Any:
    if data.count(b"[") + data.count(b"{") > limits.JSON_NESTING.most:
        limits.JSON_NESTING.check(_depth(data))
    try:
        return json.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise DamagedError(f"{what} is not JSON ({error})") from None


def _depth(data: bytes | bytearray) -> int:
    """How deep JSON nests. Under a raised recursion limit, the parser would overflow the stack."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = bytes(data.translate(_DEPTH_CHANGES, _NOT_STRUCTURE)).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    return max(accumulate(array("b", outside_strings)), default=0)
