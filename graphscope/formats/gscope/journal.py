"""A journal: a `.gscope` file that grows by a line for each step, and opens wherever it ends."""

import json
import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import parsed
from graphscope.formats.codecs import DELTAS
from graphscope.formats.errors import DamagedError, refuse_newer
from graphscope.formats.gscope.schema import Schema
from graphscope.formats.gscope.writer import members, opened, zipped
from graphscope.formats.paths import StrPath, expanded
from graphscope.formats.redaction import Redaction
from graphscope.formats.writing import write_atomically
from graphscope.model import Failure, Recording
from graphscope.model.step import CRASHED

MARKER = b'{"format":"graphscope journal","version":'
VERSION = 1
_GROWING = ("programs", "ptes", "metrics")


class Journal:
    def __init__(self, path: StrPath, source: bool) -> None:
        self._schema, self._redaction = Schema(), None if source else Redaction()
        self._written = dict.fromkeys(_tables(self._schema), 0)
        self._process = os.getpid()
        write_atomically(path, MARKER + b"%d}\n" % VERSION)
        self._file = expanded(path).open("ab")

    def add(self, new: Recording, running: list[int]) -> None:
        """`new` has the steps that began or changed, and whatever else is new."""
        if os.getpid() != self._process:  # A forked child shares the file.
            return
        new = self._redaction.apply(new) if self._redaction else new
        line = {"recording": self._schema.recording.write(new), "running": running}
        for name, table in _tables(self._schema).items():
            if rows := table.rows[self._written[name] :]:
                line[name], self._written[name] = rows, len(table.rows)
        self._file.write(json.dumps(line, separators=(",", ":"), allow_nan=False).encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _tables(schema: Schema) -> dict[str, Any]:
    return {**schema.shared, "nodes": schema.nodes, "graphs": schema.graphs}


def read(path: Path) -> Recording:
    limits.UNPACKED.check(path.stat().st_size)
    # What follows the last line break was being written when the process ended.
    whole = path.read_bytes().rpartition(b"\n")[0]
    limits.JSON_CONTAINERS.check(whole.count(b"[") + whole.count(b"{"))
    array = bytearray(b"[%b]" % b",".join(line for line in whole.splitlines() if line.strip()))
    lines = parsed(array, "its journal")
    try:
        refuse_newer("journal", lines[0]["version"], VERSION)
        recording = opened(zipped(_members(lines[1:])))
        running = set(lines[-1].get("running", ()))
    except (AttributeError, LookupError, TypeError) as error:
        raise DamagedError(f"a line of its journal has the wrong form ({error!r})") from None
    ended = Failure(CRASHED, "the process ended while this step ran")
    steps = (
        replace(step, after=step.before, error=ended) if step.index in running else step
        for step in recording.steps
    )
    return replace(recording, steps=tuple(steps), crashed=True)


def _members(lines: list[dict[str, Any]]) -> dict[str, Any]:
    """What a finished file would hold."""
    schema, parts = Schema(), [line["recording"] for line in lines]
    content = schema.recording.write(Recording(())) | (parts[-1] if parts else {})
    content["steps"] = [*{step["index"]: step for part in parts for step in part["steps"]}.values()]
    content |= {name: [row for part in parts for row in part[name]] for name in _GROWING}
    lineages = [part["lineage"] for part in parts]
    content["lineage"] = {"counts": [count for each in lineages for count in each["counts"]]} | {
        name: DELTAS.write(chain.from_iterable(DELTAS.read(each[name]) for each in lineages))
        for name in ("ids", "parents")
    }
    for name, table in _tables(schema).items():
        table.rows += (row for line in lines for row in line.get(name, ()))
    for row in schema.graphs.rows:
        row["unsound"] = True
    return members(schema, content)
