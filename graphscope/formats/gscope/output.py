"""The file of a recording with `save=`: first a journal, then the trace or what was there before.

While the journal has the file's name, the earlier file waits beside it as `NAME.earlier`. Renaming
needs no room on the disk, so the earlier file can always be put back.
"""

import os
from contextlib import suppress
from pathlib import Path

from graphscope.formats.gscope import running
from graphscope.formats.gscope.journal import HEADER_SIZE, Journal, is_journal
from graphscope.formats.writing import is_stream, write_errors

_LONGEST_STEM = 240
"""In bytes. With `.earlier`, a name still fits the 255 that file systems allow."""


class Output:
    def __init__(self, path: Path, source: bool) -> None:
        self.path = path
        self.source = source
        self.journal: Journal | None = None
        """None for a pipe, and for a file that another recording of this process writes."""
        self.earlier: Path | None = None
        """Where the earlier file waits."""
        if is_stream(path) or running.is_being_recorded(path):
            return
        self._file = Path(os.path.realpath(path))
        with write_errors(path):
            self._move_earlier_file()
            try:
                self.journal = Journal(self._file, source)
            except BaseException:
                self._restore_earlier_file()
                raise
        running.add(self._file)
        if self.earlier:
            with suppress(OSError):
                self._file.chmod(self.earlier.stat().st_mode)

    def end(self) -> None:
        if self.journal:
            running.remove(self._file)
            self.journal.end()

    def roll_back(self) -> None:
        """Takes the journal away, and puts back the earlier file if there was one."""
        if not self.journal:
            return
        with suppress(OSError):
            if self.earlier:
                self._restore_earlier_file()
            else:
                self._file.unlink()

    def delete_earlier_file(self) -> None:
        if self.earlier:
            with suppress(OSError):
                self.earlier.unlink()

    def _move_earlier_file(self) -> None:
        if not self._file.exists():
            return
        stem = os.fsdecode(os.fsencode(self._file.name)[:_LONGEST_STEM])
        earlier = self._file.with_name(f"{stem}.earlier")
        # A run that was killed before its first step must not push out the trace before it.
        is_empty = self._file.stat().st_size == HEADER_SIZE and is_journal(self._file)
        if not (is_empty and earlier.exists()):
            self._file.replace(earlier)
        self.earlier = earlier

    def _restore_earlier_file(self) -> None:
        if self.earlier:
            self.earlier.replace(self._file)
