"""Reads a `.gscope` file, and refuses one whose parts do not fit together."""

from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import Archive, Tally
from graphscope.formats.codecs import INTEGER, as_array, member
from graphscope.formats.errors import DamagedError, expected, quoted, reading, refuse_newer
from graphscope.formats.gscope.older_files import with_newer_fields
from graphscope.formats.gscope.schema import FORMAT, MANIFEST, VERSION, Schema
from graphscope.formats.soundness import check_extent, fault_in
from graphscope.model import Graph, Pte, Recording

_MEMBERS = ("nodes.json", "recording.json", "tables.json", "graphs.json")


def read(archive: Archive, folder: str) -> Recording:
    with reading(MANIFEST):
        _check_version(archive.json(folder + MANIFEST))
    archive.check_size([folder + name for name in _MEMBERS])
    # Every count is held against its limit before anything is built, so that refusal is quick.
    graphs = archive.json(folder + "graphs.json")
    with reading("graphs.json"):
        for row in as_array(graphs):
            limits.GRAPH_NODES.check(len(member(row, "nodes", as_array)))
    schema = Schema()
    nodes = archive.json(folder + "nodes.json", schema.nodes.tally)
    content = archive.json(folder + "recording.json", Tally(limits.STEPS, b'"index":'))
    with reading("recording.json"):
        step_count = len(member(content, "steps", as_array))
        limits.STEPS.check(step_count)
        if "backends" in content:
            backends = member(content, "backends", schema.backends.read)
            schema.nodes.quant_meta = [meta for backend in backends for meta in backend.quant_meta]
    tables = archive.json(folder + "tables.json")
    with reading("tables.json"):
        for name, table in schema.shared.items():
            member(tables, name, table.fill)
    with reading("nodes.json"):
        schema.nodes.fill(nodes)
    with reading("graphs.json"):
        schema.graphs.fill(graphs)
        check_extent(schema.graphs.objects.values())
        for number, graph in schema.graphs.objects.items():
            with reading(f"graph {number}"):
                _check_graph(graph, graphs[number].get("unsound") is True, step_count)
    with reading("recording.json"):
        recording: Recording = schema.recording.read(content)
        _check_recording(recording)
    return with_newer_fields(recording, content)


def _check_version(manifest: Any) -> None:
    name = member(manifest, "format", lambda name: name)
    if name != FORMAT:
        raise expected(repr(FORMAT), name).within("format")
    version = member(manifest, "version", INTEGER.read)
    refuse_newer("format", version, VERSION)
    if version < 1:
        raise expected("a version from 1", version)


def _check_graph(graph: Graph, unsound: bool, step_count: int) -> None:
    if graph.ids and len(graph.ids) != len(graph.nodes):
        raise DamagedError(f"it has {len(graph.nodes)} nodes but {len(graph.ids)} ids")
    if not unsound and (fault := fault_in(graph)):
        raise DamagedError(fault)
    if graph.lowered and graph.lowered.round_step is not None:
        _check_number("step", graph.lowered.round_step, step_count, "lowered")


def _check_recording(recording: Recording) -> None:
    step_count = len(recording.steps)
    _check_steps(recording)
    for number, program in enumerate(recording.programs):
        for parent in program.parents:
            _check_number("earlier program", parent.program, number, f"program {number}")
            _check_number("step", parent.step, step_count, f"program {number}")
    for check in recording.checks:
        _check_number("step", check.step, step_count, "checks")
    for metric in recording.metrics:
        _check_number("step", metric.step, step_count, "metrics")
    for accuracy in recording.accuracies:
        _check_number("step", accuracy.step, step_count, "accuracies")
        if not all(layer.nodes for layer in accuracy.layers):
            raise DamagedError("a layer has no node")
    for pte in recording.ptes:
        _check_number("step", pte.step, step_count, "ptes")
        _check_pte(pte)
    if summary := recording.summary:
        if len(summary.counts) != step_count:
            raise DamagedError(f"it has {step_count} steps but {len(summary.counts)} counts")
        for finding in summary.findings:
            _check_number("step", finding.step, step_count, "findings")


def _check_steps(recording: Recording) -> None:
    depths: list[int] = []
    for index, step in enumerate(recording.steps):
        if step.index != index:
            raise expected(f"index {index}", step.index).within(f"step {index}")
        if step.parent is not None:
            _check_number("earlier step", step.parent, index, f"step {index}")
        if step.program is not None:
            _check_number("program", step.program, len(recording.programs), f"step {index}")
        depths.append(1 if step.parent is None else depths[step.parent] + 1)
    limits.NESTING.check(max(depths, default=0))


def _check_pte(pte: Pte) -> None:
    for number, part in enumerate(pte.parts):
        _check_size(part.bytes)
        if part.copy_of is not None:
            _check_number("earlier part", part.copy_of, number, "ptes")
    for plan in pte.plans:
        for instruction in plan.instructions:
            _check_size(instruction.scratch or 0)
            _check_size(instruction.state)
        for arena in plan.arenas:
            _check_size(arena.bytes)
            for tensor in arena.tensors:
                _check_size(tensor.bytes)
                _check_size(tensor.offset)
                _check_number("instruction", tensor.last, max(len(plan.instructions), 1), "ptes")
                _check_number("instruction", tensor.first, tensor.last + 1, "ptes")


def _check_size(size: int) -> None:
    _check_number("size", size, 2**64, "ptes")


def _check_number(noun: str, number: int, count: int, place: str) -> None:
    if not 0 <= number < count:
        problem = f"there is no {noun} {quoted(number)} (a dangling reference)"
        raise DamagedError(problem).within(place)
