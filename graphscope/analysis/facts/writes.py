"""Finds the writes to a graph's buffers and inputs, in place or handed back as outputs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from graphscope.analysis.facts.operators import VIEWS, family, op_name, placeholders, source
from graphscope.analysis.facts.user_io import Ports
from graphscope.model import Graph, Node, Ref, refs

State: TypeAlias = str | int
"""A buffer or parameter by its name in the model, or a user input by its position."""

ALIASES = VIEWS | {"alias", "detach", "getitem"}


@dataclass(slots=True)
class Writes:
    """The paths of the nodes that write one state."""

    in_place: list[str] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    delegated: list[str] = field(default_factory=list)


def holders(graph: Graph, ports: Ports) -> dict[str, State]:
    """For each node that stands for a state, which one."""
    held: dict[str, State] = {n.name: n.constant.name for n in graph.nodes if n.constant}
    held.update((n.name, n.target) for n in graph.nodes if n.op == "get_attr" and not n.constant)
    held.update((node.name, position) for position, node in enumerate(ports.inputs))
    return held


def writes(graph: Graph, ports: Ports) -> dict[State, Writes]:
    found: dict[State, Writes] = defaultdict(Writes)
    held = holders(graph, ports)
    for path, holder in _in_place(graph):
        if holder in held:
            found[held[holder]].in_place.append(path)
    for spec, value in ports.outputs:
        if spec.kind.endswith("_mutation") and spec.target and isinstance(value, Ref):
            by_user = spec.kind == "user_input_mutation"
            state = held.get(spec.target, spec.target) if by_user else spec.target
            if held.get(_copied_from(graph, value)) != state:
                found[state].returned.append(str(value))
    for name, subgraph in graph.subgraphs.items():
        for spec in subgraph.signature.outputs if subgraph.lowered and subgraph.signature else ():
            if spec.kind == "buffer_mutation" and spec.target:
                found[spec.target].delegated.append(f"{name}/{spec.name}")
    return dict(found)


def _in_place(graph: Graph) -> Iterator[tuple[str, str]]:
    """Yields each mutating node's path, with the node in whose memory it writes."""
    for node in graph.nodes:
        if node.operator is None:
            continue
        if node.operator.writes:
            arguments = node.arguments()
            written = [ref for name in node.operator.writes for ref in refs(arguments.get(name))]
            for base in {_base(graph, name) for name in written}:
                copies_itself = op_name(node) == "copy_" and all(
                    _base(graph, name) == base for name in node.operands
                )
                if not copies_itself:
                    yield node.name, base
        elif node.operator.dialect == "higher_order":
            yield from _in_regions(graph, node)


def _in_regions(graph: Graph, call: Node) -> Iterator[tuple[str, str]]:
    """A region such as `no_grad` takes the last operands of its call as its inputs."""
    for operand in filter(None, map(graph.by_name.get, call.inputs)):
        if (region := graph.subgraph_of(operand)) and not region.lowered:
            names = [node.name for node in placeholders(region)]
            outer = dict(zip(reversed(names), reversed(call.operands), strict=False))
            for path, holder in _in_place(region):
                if holder in outer:
                    yield f"{operand.target}/{path}", _base(graph, outer[holder])


def _base(graph: Graph, name: str) -> str:
    """The node whose memory `name` shares, through views and in-place results."""
    seen = {name}
    while (node := graph.by_name.get(name)) and (above := source(graph, node)):
        view = family(node) in ALIASES and not op_name(node).endswith("_copy")
        if above.name in seen or not (view or op_name(node).endswith("_")):
            break
        name = above.name
        seen.add(name)
    return name


def _copied_from(graph: Graph, name: str) -> str:
    node = graph.by_name.get(name)
    above = source(graph, node) if node and family(node) in ("clone", "clone_dim_order") else None
    return above.name if above else name
