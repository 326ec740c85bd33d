"""Reads an ETRecord: each of its graphs as a step, and then its delegates."""

from collections import defaultdict
from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import Archive
from graphscope.formats.codecs import as_object
from graphscope.formats.errors import DamagedError, quoted, reading
from graphscope.formats.exported.arguments import plain_json
from graphscope.formats.exported.delegate_info import with_info
from graphscope.formats.exported.fusion import Fusion
from graphscope.formats.exported.handles import delegates_in
from graphscope.formats.exported.program import ProgramReader
from graphscope.formats.exported.stages import stage
from graphscope.model import Graph, Plain, Recording, Step

MARKER = "ETRECORD_V0"

_EXPORTED = "exported_program"
_EDGE = "edge_dialect_exported_program"
_STAGES = (_EXPORTED, _EDGE, "edge_after_transform")
_PICKLES = ("_state_dict", "_constants", "_example_inputs")
_INFERRED = (
    "An ETRecord does not keep the delegated graph. Each delegate's nodes are inferred from debug "
    "handles, and its name from the order of the calls. The nodes of one decomposed operator share "
    "a handle, so where they were divided among delegates some may be misplaced. Sizes, compile "
    "specs, rounds and the weights that a delegate took are unknown, and delegates inside branches "
    "may be missing."
)
_NO_PASSES = "An ETRecord keeps a few graphs, and none of the passes between them."

Methods = dict[str, Graph]


def read(archive: Archive, folder: str) -> Recording:
    handles = _map(archive, f"{folder}debug_handle_map")
    backends = _map(archive, f"{folder}delegate_map")
    info = _map(archive, f"{folder}delegate_info")
    reader = ProgramReader(archive)
    programs = _programs(reader, folder)
    if _EDGE not in programs:
        raise DamagedError(f"{_EDGE!r} is missing")
    _rename_lone_method(programs, list(handles))
    lineage = _lineage(reader, folder, programs)

    steps: list[Step] = []
    latest: Methods = {}
    for name in _STAGES:
        if name in programs:
            steps.append(stage(len(steps), name, latest, programs[name]))
            latest = programs[name]
    # The user's own additions, whose place in the lowering the file does not tell.
    for name, methods in programs.items():
        if name not in _STAGES:
            steps.append(stage(len(steps), name, {}, methods))

    fusion = Fusion(reader.ids, lineage)
    delegated = {
        method: _delegated(graph, handles.get(method), backends.get(method), fusion)
        for method, graph in latest.items()
    }
    described = {
        method: with_info(graph, _info_of(method, info), fusion)
        for method, graph in delegated.items()
    }
    if delegated != latest:
        steps.append(stage(len(steps), "delegates (inferred)", latest, described, (_INFERRED,)))
    elif described != latest:
        steps.append(stage(len(steps), "delegate_info", latest, described))
    return Recording(tuple(steps), lineage, gaps=(_NO_PASSES,))


def _rename_lone_method(programs: dict[str, Methods], names_in_maps: list[str]) -> None:
    """A lone method is saved as "forward" whatever its name; the maps have the real one."""
    if list(programs[_EDGE]) != ["forward"] or len(names_in_maps) != 1:
        return
    (method,) = names_in_maps
    for name in (_EXPORTED, _EDGE):
        if "forward" in programs.get(name, ()):
            programs[name] = {method: programs[name]["forward"]}


def _map(archive: Archive, name: str) -> dict[str, Any]:
    if name not in archive:
        return {}
    with reading(quoted(name)):
        content: dict[str, Any] = as_object(archive.json(name) or {})
    return content


def _programs(reader: ProgramReader, folder: str) -> dict[str, Methods]:
    """By the name of the entry, and then by method."""
    archive = reader.archive
    names = [name.removeprefix(folder) for name in archive.names if name.startswith(folder)]
    files = [name for name in names if _is_program(archive, folder, name)]
    limits.STEPS.check(len(files))
    archive.check_size([folder + name for name in files])
    programs: dict[str, Methods] = defaultdict(dict)
    for file in sorted(files):
        name, method = file.rsplit("/", 1) if "/" in file else (file, "forward")
        programs[name][method] = reader.read(folder + file)
    return dict(programs)


def _is_program(archive: Archive, folder: str, name: str) -> bool:
    if name in (_EXPORTED, _EDGE):
        return True
    if "/" in name and not name.endswith(_PICKLES):
        return True
    # A method may itself be named like a pickle, and then has pickles of its own.
    return f"{folder}{name}_state_dict" in archive


def _lineage(
    reader: ProgramReader, folder: str, programs: dict[str, Methods]
) -> dict[int, tuple[int, ...]]:
    """Links each edge node to the exported ones that its `from_node` names."""
    lineage: dict[int, tuple[int, ...]] = {}
    if f"{folder}export_graph_id" not in reader.archive:
        return lineage
    graph_id = reader.archive.json(f"{folder}export_graph_id")
    for method, exported in programs.get(_EXPORTED, {}).items():
        ids = {node.name: id_ for node, id_ in zip(exported.nodes, exported.ids, strict=True)}
        edge = programs[_EDGE].get(method, Graph(()))
        for node, id_ in zip(edge.nodes, edge.ids, strict=True):
            origins = reader.origins.get(node, ())
            names = [origin.name for origin in origins if origin.graph_id == graph_id]
            parents = tuple(ids[name] for name in names if name in ids)
            if parents:
                lineage[id_] = parents
    return lineage


def _delegated(graph: Graph, handles: Any, backends: Any, fusion: Fusion) -> Graph:
    if not backends or any(level.lowered for _, level in graph.graphs()):
        return graph
    return fusion.fused(graph, *delegates_in(graph, handles or {}, backends))


def _info_of(method: str, info: dict[str, Any]) -> dict[str, Plain]:
    prefix = f"{method}/"
    return {
        key.removeprefix(prefix): plain_json(value)
        for key, value in info.items()
        if key.startswith(prefix)
    }
