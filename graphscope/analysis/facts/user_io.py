"""Tells a graph's user inputs and outputs from its lifted constants and its returned state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.operators import placeholders, results, signature_of
from graphscope.analysis.programs import methods
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Plain, Ref, Spec, Step

USER_OUTPUT = Spec("user_output", None)


@dataclass(frozen=True, slots=True)
class UserIO:
    inputs: Sequence[Node]
    """Those that the caller passes."""
    outputs: Sequence[tuple[Spec, Plain]]
    """Everything that is returned, with what it is for."""


def user_io_reader(timeline: Timeline) -> Callable[[Graph, Graph, Step], UserIO]:
    """Reads a graph, given the graph and the step that its segment began with.

    A bare GraphModule is read by the signature that its program last had.
    """

    @cache
    def program(start: Graph, first: Step) -> Graph | None:
        if start.signature:
            return start
        for step in reversed(timeline.behind(first.index)):
            for _, graph in (*methods(step.after), *methods(step.before)):
                if graph.signature and _interface(graph) == _interface(start):
                    return graph
        return None

    @cache
    def read(graph: Graph, start: Graph, first: Step) -> UserIO:
        signed = program(start, first)
        return UserIO(_inputs(timeline, graph, start, signed), _outputs(timeline, graph, signed))

    return read


def cut_short(specs: Sequence[Spec], earlier: Sequence[Spec]) -> bool:
    """ExecuTorch renews a signature by position, whichever input or output a pass has removed."""
    roles, old = ([(spec.kind, spec.target) for spec in each] for each in (specs, earlier))
    return len(roles) < len(old) and roles == old[: len(roles)]


def _interface(graph: Graph) -> tuple[list[str], int]:
    return [node.name for node in placeholders(graph)], len(results(graph))


def _inputs(timeline: Timeline, graph: Graph, start: Graph, program: Graph | None) -> list[Node]:
    nodes = placeholders(graph)
    earlier = program.signature.inputs if program and program.signature else ()
    specs = graph.signature.inputs if graph.signature else None
    roles = {spec.name: spec.kind for spec in earlier}
    if specs is not None and len(specs) == len(nodes) and not cut_short(specs, earlier):
        return [node for node, spec in zip(nodes, specs, strict=True) if spec.kind == "user_input"]
    old = dict(zip(start.ids, start.nodes, strict=False))

    def is_lifted(node: Node) -> bool:
        if node.name in roles:
            return roles[node.name] != "user_input"
        if node.constant or node.name in start.by_name:
            return node.constant is not None
        sources = [old[id_] for id_ in origins(ids_of(graph, (node.name,)), timeline.lineage, old)]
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
    by_id = {id_: s for s in state for id_ in ids_of(program, (s.name or "",))}
    among = set(program.ids if program else ())

    def role(value: Plain) -> Spec:
        if not isinstance(value, Ref):
            return USER_OUTPUT
        if not graph.ids:
            return by_name.pop(value, USER_OUTPUT)
        sources = origins(ids_of(graph, (value,)), timeline.lineage, among)
        return by_id.pop(sources[0], USER_OUTPUT) if sources else USER_OUTPUT

    return [(role(value), value) for value in values]
