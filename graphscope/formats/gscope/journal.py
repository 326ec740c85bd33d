"""Writes a journal: a `.gscope` file that grows by a line for each step, so no crash loses it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphscope.formats.gscope.schema import Schema
from graphscope.formats.redaction import Redaction
from graphscope.formats.writing import write_atomically
from graphscope.model import GraphscopeError, Recording
from graphscope.model.process import process_id

FORMAT = "graphscope journal"
VERSION = 1
HEADER_SIZE = 80
"""The first line is padded, so that a mark can be put in it when the disk is full."""
ENDED, INCOMPLETE = "ended", "incomplete"
"""The marks: the recording came to its end; a line could not be written."""

_MARKER = f'{{"format":"{FORMAT}"'.encode()


class Journal:
    def __init__(self, path: Path, source: bool) -> None:
        self._path = path
        self._schema = Schema()
        self._redaction = None if source else Redaction()
        self._rows_written = dict.fromkeys(self._schema.tables, 0)
        self._header: dict[str, Any] = {"format": FORMAT, "version": VERSION}
        self._process = process_id()
        write_atomically(path, self._header_line())
        self._file = path.open("r+b", buffering=0)

    def add(self, new: Recording, running: list[int]) -> None:
        """`new` has the steps that began or changed, and whatever else is new."""
        if process_id() != self._process:  # A forked child shares the file.
            return
        try:
            self._append(self._line(new, running))
        except BaseException:
            self._mark(INCOMPLETE)
            raise
        with suppress(OSError, GraphscopeError):
            self._return_to_path()

    def end(self) -> None:
        """From now on, the file no longer tells of a crash."""
        self._mark(ENDED)
        with suppress(OSError):
            self._file.close()

    def _line(self, new: Recording, running: list[int]) -> bytes:
        if self._redaction:
            new = self._redaction.apply(new)
        line = {"recording": self._schema.recording.write(new), "running": running}
        for name, table in self._schema.tables.items():
            new_rows = table.rows[self._rows_written[name] :]
            if new_rows:
                line[name] = new_rows
                self._rows_written[name] = len(table.rows)
        return _compact(line) + b"\n"

    def _append(self, line: bytes) -> None:
        self._file.seek(0, os.SEEK_END)
        while line:
            written = self._file.write(line)
            line = line[written:]

    def _mark(self, mark: str) -> None:
        self._header[mark] = True
        with suppress(OSError):
            self._file.seek(0)
            self._file.write(self._header_line())

    def _header_line(self) -> bytes:
        return _compact(self._header).ljust(HEADER_SIZE - 1) + b"\n"

    def _return_to_path(self) -> None:
        """Puts the journal back if its file was removed or replaced, which would hide a crash.

        The journal of another process is left there: the two would replace each other at each step.
        """
        if self._path.exists():
            is_ours = os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
            if is_ours or is_journal(self._path):
                return
        self._file.seek(0)
        write_atomically(self._path, self._file.readall())
        replaced = self._file
        self._file = self._path.open("r+b", buffering=0)
        replaced.close()


def is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MARKER)) == _MARKER


def _compact(content: dict[str, Any]) -> bytes:
    return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
