"""Tells, on copies of the edge programs, which remedies change them at all. That lowers nothing."""

from collections.abc import Sequence
from typing import Any

from torch import fx

from graphscope.capture.hooks.listeners import run_suspended
from graphscope.experiments.copier import Copier
from graphscope.experiments.improve.problem import error_text
from graphscope.experiments.improve.remedies.table import Remedy, passes_of
from graphscope.experiments.improve.search import Search


class WatchedEdges:
    """Copies of a lowering's EdgeProgramManagers, as the remedies would find them."""

    def __init__(self) -> None:
        self.edges: list[Any] = []
        self.failure: str | None = None

    def watch(self, edge: Any) -> Any:
        try:
            run_suspended(lambda: self.edges.append(_copy(edge)))
        except Exception as error:  # noqa: BLE001 - watching must not end the user's lowering
            self.failure = error_text(error)
        return edge


def programs_of(edges: Sequence[Any]) -> list[Any]:
    return [edge.exported_program(name) for edge in edges for name in sorted(edge.methods)]


def written_elsewhere(edges: Sequence[Any]) -> set[str]:
    """The weights that look constant to a method, though another writes them, or training does."""
    signatures = [program.graph_signature for program in programs_of(edges)]
    written = {spec.target for signature in signatures for spec in signature.output_specs}
    only_read = set()
    for signature in signatures:
        weights = {spec.target for spec in signature.input_specs if spec.target is not None}
        only_read |= weights - set(signature.buffers_to_mutate.values())
    return only_read & written


def changing(search: Search, edges: Sequence[Any], table: Sequence[Remedy]) -> list[Remedy]:
    """Each remedy is given what those before it left, since one may make work for the next."""
    found = []
    for remedy in table:
        search.check_limits()
        search.progress(f"seeing whether {remedy.name} changes the graph")
        try:
            changed = [_copy(edge).transform(passes_of([remedy])) for edge in edges]
        except Exception as error:  # noqa: BLE001 - a pass may raise anything
            cause = error_text(error.__cause__ or error)
            search.note(f"{remedy.name} was not tried: on the edge program it raised {cause}")
            continue
        if _structure(changed) != _structure(edges):
            found.append(remedy)
            edges = changed
    return found


def _copy(edge: Any) -> Any:
    """The weights are shared, since no remedy writes to one."""
    return Copier(copy_storage=lambda storage: storage).copy(edge)


def _structure(edges: Sequence[Any]) -> list[str]:
    """The ops and their wiring, without the names that a retracing changes."""
    lines = []
    for program in programs_of(edges):
        for module in program.graph_module.modules():
            if isinstance(module, fx.GraphModule):
                lines += _lines(module.graph)
    return lines


def _lines(graph: fx.Graph) -> list[str]:
    numbers = {node: f"%{number}" for number, node in enumerate(graph.nodes)}
    lines = []
    for node in graph.nodes:
        op = node.target if node.op == "call_function" else node.op
        lines.append(f"{op} {fx.map_arg((node.args, node.kwargs), numbers.__getitem__)}")
    return lines
