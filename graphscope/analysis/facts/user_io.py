"""Tells a graph's user inputs and outputs from its lifted constants and its returned state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from graphscope.analysis.facts.signatures import roles_of
from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.operators import placeholders, results, signature_of
from graphscope.analysis.programs import methods
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Plain, Ref, Spec, Step

USER_OUTPUT = Spec("user_output", None)


class Output(NamedTuple):
    spec: Spec
    """What it is for."""
    value: Plain


@dataclass(frozen=True, slots=True)
class UserIO:
    inputs: Sequence[Node]
    """Those that the caller passes."""
    outputs: Sequence[Output]
    """Everything that is returned."""


def user_io_reader(timeline: Timeline) -> Callable[[Graph, Graph, Step], UserIO]:
    """Gives a function of a graph, and of the graph and the step that its segment began with.

    A bare GraphModule is read by the signature that its program last had.
    """

    @cache
    def signed_graph(start: Graph, first: Step) -> Graph | None:
        """The latest graph that has a signature, and the inputs and outputs of `start`."""
        if start.signature:
            return start
        for step in reversed(timeline.behind(first.index)):
            for _, graph in (*methods(step.after), *methods(step.before)):
                if graph.signature and _same_interface(graph, start):
                    return graph
        return None

    @cache
    def read(graph: Graph, start: Graph, first: Step) -> UserIO:
        signed = signed_graph(start, first)
        return UserIO(_inputs(timeline, graph, start, signed), _outputs(timeline, graph, signed))

    return read


def cut_short(specs: Sequence[Spec], earlier: Sequence[Spec]) -> bool:
    """Whether `specs` are only the start of the earlier ones, and so cannot be trusted.

    ExecuTorch renews a signature by position, whichever input or output a pass has removed.
    """
    return len(specs) < len(earlier) and roles_of(specs) == roles_of(earlier[: len(specs)])


def _same_interface(first: Graph, second: Graph) -> bool:
    first_inputs = [node.name for node in placeholders(first)]
    second_inputs = [node.name for node in placeholders(second)]
    return first_inputs == second_inputs and len(results(first)) == len(results(second))


def _inputs(timeline: Timeline, graph: Graph, start: Graph, signed: Graph | None) -> list[Node]:
    nodes = placeholders(graph)
    earlier = signed.signature.inputs if signed and signed.signature else ()
    if graph.signature is not None:
        specs = graph.signature.inputs
        if len(specs) == len(nodes) and not cut_short(specs, earlier):
            pairs = zip(nodes, specs, strict=True)
            return [node for node, spec in pairs if spec.kind == "user_input"]

    earlier_kinds = {spec.name: spec.kind for spec in earlier}
    start_nodes = dict(zip(start.ids, start.nodes, strict=False))

    def is_lifted(node: Node) -> bool:
        if node.name in earlier_kinds:
            return earlier_kinds[node.name] != "user_input"
        if node.constant is not None:
            return True
        if node.name in start.by_name:
            return False
        source_ids = origins(ids_of(graph, (node.name,)), timeline.lineage, start_nodes)
        sources = [start_nodes[source_id] for source_id in source_ids]
        return any(source.constant or source.op == "get_attr" for source in sources)

    return [node for node in nodes if not is_lifted(node)]


def _outputs(timeline: Timeline, graph: Graph, signed: Graph | None) -> list[Output]:
    values = results(graph)
    earlier = signed.signature.outputs if signed and signed.signature else ()
    signature = signature_of(graph)
    specs = earlier if signature is None else signature.outputs
    if len(specs) == len(values) and not cut_short(specs, earlier):
        return [Output(spec, value) for spec, value in zip(specs, values, strict=True)]

    # One value may be both the new state and a result. If it is returned once, it is the result.
    result_names = {spec.name for spec in earlier if spec.kind == "user_output"}
    states_by_name: dict[str, Spec] = {}
    states_by_id: dict[int, Spec] = {}
    for spec in earlier:
        if spec.name and spec.name not in result_names:
            states_by_name[spec.name] = spec
            for node_id in ids_of(signed, (spec.name,)):
                states_by_id[node_id] = spec
    signed_ids = set(signed.ids) if signed else set()

    def spec_of(value: Plain) -> Spec:
        """Each state is given to the first value that fits it."""
        if not isinstance(value, Ref):
            return USER_OUTPUT
        if not graph.ids:
            return states_by_name.pop(value, USER_OUTPUT)
        sources = origins(ids_of(graph, (value,)), timeline.lineage, signed_ids)
        return states_by_id.pop(sources[0], USER_OUTPUT) if sources else USER_OUTPUT

    return [Output(spec_of(value), value) for value in values]
