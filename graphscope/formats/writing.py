"""Writes a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphscope.formats.paths import StrPath, cause_of, expanded, shown
from graphscope.model import GraphscopeError


def write_atomically(path: StrPath, data: bytes) -> None:
    """Puts `data` at `path`. If that fails, the file that was there is untouched."""
    with write_errors(path):
        target = expanded(path)
        if is_stream(target):
            target.write_bytes(data)
            return
        with _draft_beside(path) as (draft, final):
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)


def check_writable(path: StrPath) -> None:
    """Raises now the error that writing to `path` would raise after a long run."""
    with write_errors(path):
        target = expanded(path)
        if not is_stream(target):
            with _draft_beside(path):
                pass


def is_stream(path: StrPath) -> bool:
    """Renaming over a pipe or a terminal would replace it rather than write to it."""
    return expanded(path).is_fifo() or expanded(path).is_char_device()


@contextmanager
def _draft_beside(path: StrPath) -> Iterator[tuple[Path, Path]]:
    """Yields an empty file and the file that it is to become, behind any symbolic link."""
    target = expanded(path)
    final = Path(os.path.realpath(target))
    if final.is_dir() or os.fsdecode(path).endswith(("/", os.sep)):
        raise OSError(errno.EISDIR, "it is a folder; give a file name")
    if not final.parent.is_dir():
        raise OSError(errno.ENOENT, f"the folder {shown(target.parent)} does not exist")
    if final.exists() and not os.access(final, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    draft = final.with_name(f".graphscope-{os.urandom(8).hex()}.tmp")
    draft.touch(exist_ok=False)
    try:
        yield draft, final
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def write_errors(path: StrPath) -> Iterator[None]:
    """Turns what the system says inside the block into an error that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, ValueError) as error:
        raise GraphscopeError(f"cannot write {shown(path)}: {cause_of(error)}") from error
