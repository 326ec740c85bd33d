"""Reads the meta of a saved node, where every entry is a string."""

from typing import Any, NamedTuple

from graphscope.formats.archive import Archive
from graphscope.formats.codecs import STRING, as_array, as_object, member
from graphscope.formats.errors import DamagedError
from graphscope.formats.exported.arguments import plain_json
from graphscope.model import FrozenDict, Plain, Text


class Origin(NamedTuple):
    """A node of an earlier graph, as `from_node` names it."""

    graph_id: int
    name: str


def read_meta(data: Any, archive: Archive) -> tuple[dict[str, Plain], tuple[Origin, ...]]:
    """The meta, and the earliest nodes that its `from_node` leads back to."""
    meta: dict[str, Plain] = {}
    origins: tuple[Origin, ...] = ()
    for key in as_object(data):
        text = member(data, key, STRING.read)
        try:
            if key == "from_node":
                sources = as_array(archive.embedded_json(text) or [])
                meta[key] = tuple(map(_source, sources))
                origins = _earliest(sources)
            elif key == "custom":
                meta[key] = plain_json(archive.embedded_json(text))
            else:
                meta[key] = _entry(key, text)
        except DamagedError:
            meta[key] = text
    return meta, origins


def _entry(key: str, text: str) -> Plain:
    if key == "debug_handle" and text.isdecimal() and len(text) < 19:
        return int(text)
    if key == "torch_fn":
        return tuple(text.split(";"))
    if key == "source_fn_stack":
        return tuple(tuple(frame.split(",", 1)) for frame in text.split(";"))
    if key == "nn_module_stack":
        frames = (frame.partition(",") for frame in text.split(";"))
        return FrozenDict({name: tuple(rest.rsplit(",", 1)) for name, _, rest in frames})
    return text


def _source(data: Any) -> Text:
    name = member(data, "name", STRING.read)
    made_by = data.get("pass_name")
    return Text(f"{name} in {STRING.read(made_by)}" if made_by else name)


def _earliest(sources: list[Any]) -> tuple[Origin, ...]:
    found = []
    pending = list(sources)
    for source in pending:  # The list grows as it is walked.
        earlier = as_array(as_object(source).get("from_node") or [])
        pending += earlier
        if not earlier and type(source.get("graph_id")) is int:
            found.append(Origin(source["graph_id"], member(source, "name", STRING.read)))
    return tuple(dict.fromkeys(found))
