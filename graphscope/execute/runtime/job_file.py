"""Keeps programs and inputs until the runtime's worker reads them."""

import os
import tempfile
from dataclasses import dataclass
from typing import IO, Any

from graphscope.execute.jobs import transfer


@dataclass(frozen=True, slots=True)
class Stored:
    """Some bytes of the JobFile."""

    offset: int
    size: int

    def read(self, file: IO[bytes]) -> bytes:
        file.seek(self.offset)
        return file.read(self.size)

    def load(self, file: IO[bytes]) -> Any:
        """The value that `JobFile.add_value` was given."""
        file.seek(self.offset)
        return transfer.load(file)


@dataclass(frozen=True, slots=True)
class StoredProgram:
    pte: Stored
    ptd: Stored | None = None


class JobFile:
    """A file without a name, so that no copy of the weights is left, however the process ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    @property
    def file(self) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - see `close`
        return self._file

    def add_bytes(self, data: bytes) -> Stored:
        start = self._end()
        self.file.write(data)
        return self._since(start)

    def add_serialized(self, source: Any) -> Stored:
        """Has ExecuTorch write a file piece by piece: as one object it would copy the weights."""
        start = self._end()
        source.write_to_file(self.file)
        return self._since(start)

    def add_value(self, value: object) -> Stored:
        start = self._end()
        transfer.dump(value, self.file)
        return self._since(start)

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            file.close()

    def _end(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    def _since(self, start: int) -> Stored:
        self.file.flush()
        return Stored(start, self._end() - start)
