"""Saves a recording's trace as its block ends, and loses neither that trace nor the earlier one."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graphscope import formats
from graphscope.api.sharing import without_source
from graphscope.formats.gscope.output import Output
from graphscope.formats.paths import cause_of, shown
from graphscope.model import GraphscopeError, Recording


@dataclass(frozen=True, slots=True)
class Saved:
    """How the saving went."""

    messages: tuple[str, ...] = ()
    """What the user has to be told."""
    written: bool = False
    """The file now holds this trace."""
    failed: bool = False


def save_trace(recording: Recording, output: Output, ended_early: bool) -> Saved:
    """Raises no Exception. `ended_early` is true if the block was left by an exception."""
    path = output.path
    if not recording.steps and output.earlier and ended_early:
        output.roll_back()
        return Saved((f"nothing was recorded, so {shown(path)} is left as it was",))
    problem = _write(recording, path, output.source)
    if problem is not None and output.journal:
        # On a full disk, the room that the journal takes may be enough.
        output.roll_back()
        problem = _write(recording, path, output.source)
    if problem is not None:
        messages = [problem]
        if output.earlier and path.exists():
            messages.append(f"{shown(path)} is left as it was")
        if spare := _write_spare(recording, output):
            messages.append(f"saved the trace to {shown(spare)} instead")
        return Saved(tuple(messages), failed=True)
    if not recording.steps and output.earlier:
        return Saved((f"the earlier file is kept as {shown(output.earlier)}",), written=True)
    output.delete_earlier_file()
    return Saved(written=True)


def _write(recording: Recording, path: Path, source: bool) -> str | None:
    """Gives what went wrong, if anything did."""
    try:
        formats.save(recording if source else without_source(recording), path)
    except GraphscopeError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 - recording never raises into the user's code
        return f"cannot write {shown(path)}: {cause_of(error) or type(error).__name__}"
    return None


def _write_spare(recording: Recording, output: Output) -> Path | None:
    """The run may have been long, so its trace goes to a temporary folder rather than nowhere."""
    with suppress(OSError):
        spare = Path(tempfile.mkdtemp(prefix="graphscope-"), output.path.name)
        if _write(recording, spare, output.source) is None:
            return spare
        spare.parent.rmdir()
    return None
