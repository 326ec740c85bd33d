"""Opens a file by its content, whatever its name."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphscope.formats import foreign
from graphscope.formats.archive import Archive
from graphscope.formats.errors import BadFileError
from graphscope.formats.etdump.clock import checked_rate, with_rate
from graphscope.formats.etdump.times import with_times
from graphscope.formats.exported import etrecord, pt2
from graphscope.formats.gscope import journal_reader, running
from graphscope.formats.gscope import reader as gscope
from graphscope.formats.gscope.schema import MANIFEST
from graphscope.formats.paths import StrPath, cause_of, expanded, shown
from graphscope.formats.pte import reader as pte
from graphscope.model import GraphscopeError, Recording
from graphscope.model.collector import collector_paused

# For each format, the member that marks it and its reader.
_READERS = (
    (MANIFEST, gscope.read),
    (etrecord.MARKER, etrecord.read),
    (pt2.MARKER, pt2.read),
    (pt2.FLAT_PROGRAM, pt2.read_flat),
)


def load(path: StrPath, etdump: StrPath | None = None, clock_hz: float | None = None) -> Recording:
    """Reads a `.gscope`, `.pte`, `.pt2` or ETRecord file. Nothing is unpickled or evaluated."""
    rate = None if clock_hz is None else checked_rate(clock_hz)
    recording = _read_or_explain(path, _read)
    if recording.crashed and running.is_being_recorded(path):  # This process has not ended.
        recording = replace(recording, crashed=False)
    if etdump is None:
        return recording if rate is None else with_rate(recording, rate)
    if not any(program.plans for program in recording.ptes):
        raise GraphscopeError(
            f"{shown(path)} has no ExecuTorch program to put the ETDump's times on; open the "
            ".pte, or a trace that was recorded around to_executorch()"
        )
    return _read_or_explain(etdump, partial(with_times, recording, rate))


def _read_or_explain(path: StrPath, read: Callable[[Path], Recording]) -> Recording:
    file = expanded(path)
    try:
        if file.is_dir():
            raise BadFileError(foreign.describe_folder(file))
        if file.exists() and not file.is_file():
            raise BadFileError(
                "it is a pipe or a device; write its content to a file and open that"
            )
        with collector_paused():
            return read(file)
    except BadFileError as error:
        cause = str(error)
    except (OSError, ValueError) as error:
        cause = cause_of(error)
    except RecursionError:
        cause = "it is nested too deeply"
    raise GraphscopeError(f"cannot open {shown(path)}: {cause}")


def _read(path: Path) -> Recording:
    with path.open("rb", buffering=0) as file:
        head = file.read(512)
        if re.match(pte.MARKER, head, re.DOTALL):
            return pte.read(path)
        if re.match(journal_reader.MARKER, head):
            return journal_reader.read(path)
        if not head.startswith(b"PK"):
            raise BadFileError(foreign.describe_file(head))
        archive = Archive(file)
        for marker, read in _READERS:
            folders = archive.folders_with(marker)
            if len(folders) > 1:
                raise BadFileError(f"it holds {len(folders)} traces or programs; zip each alone")
            if folders:
                return read(archive, folders[0])
        raise BadFileError(foreign.describe_archive(archive.names))
