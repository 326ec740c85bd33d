"""Names the files of each test, and deletes none but those."""

import hashlib
import itertools
import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graphscope.formats.writing import write_errors

_LONGEST_NAME = 100
_DIGEST_LENGTH = 10


@dataclass(frozen=True, slots=True)
class Files:
    """Those of one trace."""

    stem: Path

    @property
    def trace(self) -> Path:
        return Path(f"{self.stem}.gscope")

    @property
    def page(self) -> Path:
        return Path(f"{self.stem}.html")

    def nth(self, position: int) -> "Files":
        """A test may have several traces: its own, and those of the fixtures that it shares."""
        return Files(Path(f"{self.stem}.fixture-{position}")) if position else self

    def delete_all(self) -> None:
        """These, and those of the test's further traces."""
        for files in map(self.nth, itertools.count()):
            if files is not self and not os.path.exists(files.trace):
                return
            for path in (files.trace, files.page):
                with suppress(OSError):
                    path.unlink()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._new = [folder for folder in (path, *path.parents) if not os.path.exists(folder)]

    def prepare(self) -> None:
        """Makes it, or raises if no file can be written there."""
        with write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()

    def remove_if_new_and_empty(self) -> None:
        for folder in self._new:
            with suppress(OSError):
                folder.rmdir()

    def files_of(self, node_id: str, repeat: int = 0) -> Files:
        """The digest keeps tests apart whose ids differ in what a file's name cannot hold.

        `repeat` counts the earlier tests with this very id.
        """
        digest = hashlib.sha256(ascii((node_id, repeat)).encode()).hexdigest()
        module, _, test = node_id.partition("::")
        words = re.findall(r"\w+", f"{Path(module).stem} {test}", re.ASCII)
        name = "-".join(words)[:_LONGEST_NAME] or "test"
        return Files(self.path / f"{name}-{digest[:_DIGEST_LENGTH]}")
