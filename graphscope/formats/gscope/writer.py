"""Saves a recording as a `.gscope` file."""

import io
import json
import zipfile
from dataclasses import replace
from typing import Any

from graphscope.formats.archive import Archive
from graphscope.formats.errors import BadFileError
from graphscope.formats.gscope import running
from graphscope.formats.gscope.reader import read
from graphscope.formats.gscope.schema import FORMAT, MANIFEST, VERSION, Schema
from graphscope.formats.limits import NESTING
from graphscope.formats.paths import StrPath, shown
from graphscope.formats.soundness import fault_in
from graphscope.formats.writing import write_atomically
from graphscope.model import GraphscopeError, Recording
from graphscope.model.collector import collector_paused

_READABLE_FILE = 0o100644 << 16
"""A plain file's mode, where a zip keeps it."""


def save(recording: Recording, path: StrPath) -> None:
    """The same recording always gives the same bytes. They are read back before they are kept."""
    if running.is_being_recorded(path):
        # This takes the place of a journal. If the file stays so, that recording never ended.
        recording = replace(recording, crashed=True, summary=None)
    try:
        with collector_paused():
            schema = Schema()
            data = zipped(members(schema, schema.recording.write(recording)))
            read_bytes(data)
    except (BadFileError, RecursionError) as error:
        why = error if isinstance(error, BadFileError) else "it is nested too deeply"
        raise GraphscopeError(f"cannot write {shown(path)}, which would not open: {why}") from None
    write_atomically(path, data)


def read_bytes(data: bytes) -> Recording:
    return read(Archive(io.BytesIO(data)), "")


def zipped(files: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = _READABLE_FILE
            text = json.dumps(content, separators=(",", ":"), allow_nan=False)
            archive.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def members(schema: Schema, content: dict[str, Any]) -> dict[str, Any]:
    """The JSON of each file in the zip. `content` is a recording as `schema` wrote it."""
    _flatten_deepest(content["steps"])
    if schema.values.is_cut:
        content["gaps"].append("arguments or meta too large or too deep for a file are saved as …")
    for number, graph in schema.graphs.objects.items():
        # A pass may leave its graph broken; the mark tells that from damage to the file.
        if fault_in(graph):
            schema.graphs.rows[number]["unsound"] = True
    return {
        MANIFEST: {"format": FORMAT, "version": VERSION},
        "recording.json": content,
        "graphs.json": schema.graphs.rows,
        "nodes.json": schema.nodes.columns(),
        "tables.json": {name: table.rows for name, table in schema.shared.items()},
    }


def _flatten_deepest(steps: list[dict[str, Any]]) -> None:
    """A pass that calls itself without end nests its steps deeper than a reader would accept."""
    depths: list[int] = []
    for step in steps:
        parent = step["parent"]
        if parent is not None and depths[parent] == NESTING.most:
            parent = steps[parent]["parent"]
            step["parent"] = parent
            step["gaps"].append(f"steps nested over {NESTING.most} deep are saved side by side")
        depths.append(1 if parent is None else depths[parent] + 1)
