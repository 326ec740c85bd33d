"""Tells a graph's user inputs and outputs from its lifted constants and its returned state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from graphscope.analysis.blame.segments import Segment, methods, same_nodes
from graphscope.analysis.facts.kin import ids_of, origins
from graphscope.analysis.facts.operators import placeholders, results, signature_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Plain, Ref, Spec

USER_OUTPUT = Spec("user_output", None)


@dataclass(frozen=True, slots=True)
class Ports:
    inputs: Sequence[Node]
    """Those that the caller passes."""
    outputs: Sequence[tuple[Spec, Plain]]
    """Everything that is returned, with what it is for."""


PortReader: TypeAlias = Callable[[Graph, Segment], Ports]


def port_reader(timeline: Timeline) -> PortReader:
    """A bare GraphModule is read by the signature of the program that its segment began with."""

    @cache
    def program(start: Graph, index: int) -> Graph | None:
        if start.signature:
            return start
        for step in reversed(timeline.steps[:index]):
            for snapshot in filter(None, (step.after, step.before)):
                for _, graph in methods(snapshot):
                    if graph.signature and _is_module_of(start, graph):
                        return graph
        return None

    @cache
    def ports(graph: Graph, start: Graph, index: int) -> Ports:
        first = program(start, index)
        return Ports(_inputs(timeline, graph, start, first), _outputs(timeline, graph, first))

    return lambda graph, segment: ports(graph, segment.before, segment.steps[0].index)


def cut_short(specs: Sequence[Spec], earlier: Sequence[Spec]) -> bool:
    """ExecuTorch renews a signature by position, whichever input or output a pass has removed."""
    roles, old = ([(spec.kind, spec.target) for spec in each] for each in (specs, earlier))
    return len(roles) < len(old) and roles == old[: len(roles)]


def _is_module_of(bare: Graph, program: Graph) -> bool:
    """Passes may have edited it since, but it still has the program's inputs and outputs."""
    if not (bare.ids and program.ids):
        return same_nodes(bare, program)
    inputs = [[node.name for node in placeholders(graph)] for graph in (bare, program)]
    related = not set(bare.ids).isdisjoint(program.ids)
    return related and inputs[0] == inputs[1] and len(results(bare)) == len(results(program))


def _inputs(timeline: Timeline, graph: Graph, start: Graph, program: Graph | None) -> list[Node]:
    nodes = placeholders(graph)
    earlier = program.signature.inputs if program and program.signature else ()
    specs = graph.signature.inputs if graph.signature else None
    roles = {spec.name: spec.kind for spec in earlier}
    if specs is not None and len(specs) == len(nodes) and not cut_short(specs, earlier):
        return [node for node, spec in zip(nodes, specs, strict=True) if spec.kind == "user_input"]

    def is_lifted(node: Node) -> bool:
        if node.name in roles:
            return roles[node.name] != "user_input"
        if node.constant or node.name in start.by_name:
            return node.constant is not None
        old = dict(zip(start.ids, start.nodes, strict=False))
        sources = [old[id_] for id_ in origins(timeline, ids_of(graph, (node.name,)), old)]
        return any(source.constant or source.op == "get_attr" for source in sources)

    return [node for node in nodes if not is_lifted(node)]


def _outputs(timeline: Timeline, graph: Graph, program: Graph | None) -> list[tuple[Spec, Plain]]:
    values = results(graph)
    earlier = program.signature.outputs if program and program.signature else ()
    specs = own.outputs if (own := signature_of(graph)) else earlier
    if len(specs) == len(values) and not cut_short(specs, earlier):
        return list(zip(specs, values, strict=True))
    # One value may be both the new state and a result; if it is returned once, it is the result.
    shown = {spec.name for spec in earlier if spec.kind == "user_output"}
    state = [spec for spec in earlier if spec.name and spec.name not in shown]
    by_name = {spec.name: spec for spec in state}
    by_id = {id_: s for s in state if program for id_ in ids_of(program, (s.name or "",))}

    def role(value: Plain) -> Spec:
        if not isinstance(value, Ref):
            return USER_OUTPUT
        if not graph.ids:
            return by_name.pop(value, USER_OUTPUT)
        among = set(program.ids) if program else set()
        sources = origins(timeline, ids_of(graph, (value,)), among)
        return by_id.pop(sources[0], USER_OUTPUT) if sources else USER_OUTPUT

    return [(role(value), value) for value in values]
