"""Reads a journal, wherever it ends, by joining its lines into what a finished file would hold."""

import codecs
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import parse_json
from graphscope.formats.codecs import DELTAS
from graphscope.formats.errors import DamagedError, refuse_newer
from graphscope.formats.gscope.journal import ENDED, INCOMPLETE, VERSION
from graphscope.formats.gscope.schema import Schema
from graphscope.formats.gscope.writer import members, read_bytes, zipped
from graphscope.model import Failure, Recording
from graphscope.model.step import CRASHED
from graphscope.model.text import PROCESS_ENDED

MARKER = rb'(\xef\xbb\xbf)?\s*\{[^{}]*"format":\s*"graphscope journal"'

_GROWING = ("programs", "ptes", "metrics")
"""The fields of a recording in which each line has only what is new."""
_LATER_STEPS_MISSING = (
    "the file could not be written to the end, as on a full disk, so later steps are missing"
)
_NOT_SAVED_WHOLE = (
    "the recording ended, but was stopped before it was saved whole, so the results of verify and "
    "profile are missing"
)


def read(path: Path) -> Recording:
    lines = _parse_lines(path)
    try:
        header, *additions = lines
        refuse_newer("journal", header["version"], VERSION)
        recording = read_bytes(zipped(_members(additions)))
        running = set(lines[-1].get("running", ()))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DamagedError(f"a line of its journal has the wrong form ({error!r})") from None
    if header.get(INCOMPLETE):
        gaps = (*recording.gaps, _LATER_STEPS_MISSING)
        recording = replace(recording, gaps=gaps, incomplete=True)
        running = set()  # They may well have ended, in a line that was not written.
    if header.get(ENDED):
        return replace(recording, gaps=(*recording.gaps, _NOT_SAVED_WHOLE))
    return _crashed_in(recording, running)


def _parse_lines(path: Path) -> list[Any]:
    limits.UNPACKED.check(path.stat().st_size)
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    limits.JSON_CONTAINERS.check(data.count(b"[") + data.count(b"{"))
    parsed = []
    for number, line in enumerate(data.splitlines(keepends=True), start=1):
        if line.isspace():
            continue
        try:
            parsed.append(parse_json(line, f"line {number} of its journal"))
        except DamagedError:
            # A last line with no line break was being written when the process ended.
            if line.endswith((b"\n", b"\r")):
                raise
    return parsed


def _crashed_in(recording: Recording, running: set[int]) -> Recording:
    steps = []
    for step in recording.steps:
        if step.index in running:
            step = replace(step, after=step.before, error=Failure(CRASHED, PROCESS_ENDED))
        steps.append(step)
    return replace(recording, steps=tuple(steps), crashed=True)


def _members(lines: list[dict[str, Any]]) -> dict[str, Any]:
    schema = Schema()
    for line in lines:
        for name, table in schema.tables.items():
            table.rows += line.get(name, ())
    # A journal does not say which of its graphs a pass has left broken.
    for row in schema.graphs.rows:
        row["unsound"] = True
    parts = [line["recording"] for line in lines]
    return members(schema, _joined(parts) if parts else schema.recording.write(Recording(())))


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The content of `recording.json`. A step that is written again replaces its earlier form."""
    content = dict(parts[-1])
    steps = {step["index"]: step for part in parts for step in part["steps"]}
    content["steps"] = list(steps.values())
    for name in _GROWING:
        content[name] = [row for part in parts for row in part[name]]
    content["lineage"] = _joined_lineage([part["lineage"] for part in parts])
    return content


def _joined_lineage(parts: list[dict[str, Any]]) -> dict[str, Any]:
    ids: list[int] = []
    counts: list[int] = []
    parents: list[int] = []
    for part in parts:
        ids += DELTAS.read(part["ids"])
        counts += part["counts"]
        parents += DELTAS.read(part["parents"])
    return {"ids": DELTAS.write(ids), "counts": counts, "parents": DELTAS.write(parents)}
