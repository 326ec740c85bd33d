"""Finds the writes to a graph's buffers and inputs, in place or handed back as outputs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from graphscope.analysis.facts.user_io import UserIO
from graphscope.analysis.operators import VIEWS, family, op_name, placeholders, source
from graphscope.model import Graph, Node, Ref, refs

State: TypeAlias = str | int
"""A buffer or parameter by its name in the model, or a user input by its position."""

ALIASES = VIEWS | {
    "adjoint", "alias", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "detach",
    "dsplit", "getitem", "hsplit", "linalg_diagonal", "matrix_H", "meshgrid", "mH", "unsafe_chunk",
    "unsafe_split", "unsafe_split_with_sizes", "vsplit",
}  # fmt: skip
"""For what has no schema, a schema that does not say so, and files that did not keep it."""
CONVERSIONS = ("contiguous", "to", "type_as")
"""These return their operand if it has the right type already, and else a copy."""


@dataclass(slots=True)
class Uses:
    """The paths of the nodes that stand for one state, and of those that write it."""

    holders: list[str] = field(default_factory=list)
    owners: list[tuple[str, str]] = field(default_factory=list)
    """The delegates that hold it, each with its path there."""
    in_place: list[str] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    delegated: list[str] = field(default_factory=list)

    @property
    def written(self) -> bool:
        return bool(self.in_place or self.returned or self.delegated)


def uses(graph: Graph, user_io: UserIO) -> dict[State, Uses]:
    found: dict[State, Uses] = defaultdict(Uses)
    held: dict[str, State] = {n.name: n.constant.name for n in graph.nodes if n.constant}
    held.update((n.name, n.target) for n in graph.nodes if n.op == "get_attr" and not n.constant)
    held.update((node.name, position) for position, node in enumerate(user_io.inputs))
    for name, state in held.items():
        found[state].holders.append(name)
    for path, holder in _in_place(graph):
        if holder in held:
            found[held[holder]].in_place.append(path)
    for spec, value in user_io.outputs:
        if spec.kind.endswith("_mutation") and spec.target and isinstance(value, Ref):
            by_user = spec.kind == "user_input_mutation"
            state = held.get(spec.target, spec.target) if by_user else spec.target
            if held.get(_copied_from(graph, value)) != state:
                found[state].returned.append(str(value))
    for name, delegate in graph.subgraphs.items():
        if delegate.lowered and delegate.signature:
            owner = f"{name} ({delegate.lowered.backend})"
            for spec in delegate.signature.inputs:
                if spec.target:
                    found[spec.target].owners.append((owner, f"{name}/{spec.name}"))
            for spec in delegate.signature.outputs:
                if spec.kind == "buffer_mutation" and spec.target:
                    found[spec.target].delegated.append(f"{name}/{spec.name}")
    return dict(found)


def written_in_place(graph: Graph) -> set[str]:
    """The nodes in whose memory some op writes, directly or through a view."""
    written = {holder for _, holder in _in_place(graph)}
    for node in graph.nodes:
        # A norm in training moves its statistics, although its schema does not say so.
        if node.operator and "running_mean" in node.operator.parameters:
            given = node.arguments()
            if given.get("training") is True and "functional" not in node.operator.name:
                written.update(refs((given.get("running_mean"), given.get("running_var"))))
    return written


def _in_place(graph: Graph) -> Iterator[tuple[str, str]]:
    """Yields each mutating node's path, with the node in whose memory it writes."""
    if not (graph.subgraphs or any(node.operator and node.operator.writes for node in graph.nodes)):
        return
    bases: dict[str, str] = {}
    for node in graph.nodes:
        bases[node.name] = bases.get(_shares_with(graph, node) or "", node.name)
        if node.operator and node.operator.writes:
            written = refs(tuple(map(node.arguments().get, node.operator.writes)))
            copies_itself = op_name(node) == "copy_" and len({*map(bases.get, node.operands)}) == 1
            for base in () if copies_itself else {bases.get(name, name) for name in written}:
                yield node.name, base
        elif node.operator and node.operator.dialect == "higher_order":
            yield from ((path, bases.get(name, name)) for path, name in _in_regions(graph, node))


def _in_regions(graph: Graph, call: Node) -> Iterator[tuple[str, str]]:
    """A region such as `no_grad` takes the last operands of its call as its inputs."""
    for operand in filter(None, map(graph.by_name.get, call.inputs)):
        if (region := graph.subgraph_of(operand)) and not region.lowered:
            names = [node.name for node in placeholders(region)]
            outer = dict(zip(reversed(names), reversed(call.operands), strict=False))
            for path, holder in _in_place(region):
                if holder in outer:
                    yield f"{operand.target}/{path}", outer[holder]


def _shares_with(graph: Graph, node: Node) -> str | None:
    """The operand whose memory a view, or the result of an in-place op, has."""
    name, above = op_name(node), source(graph, node)
    if node.operator is None or name.endswith("_copy"):
        return None
    if name in CONVERSIONS:
        same = above and above.type and above.type == node.type
        return above.name if above and same and not node.arguments().get("copy") else None
    if name == "getitem" and above and family(above) in ALIASES and source(graph, above) is None:
        # It was given several tensors, and returns a view of each.
        return next((ref for at, ref in enumerate(above.operands) if at == node.args[-1]), None)
    declared = refs(tuple(map(node.arguments().get, node.operator.aliases)))
    by_name = above and (family(node) in ALIASES or name.endswith("_"))
    return next(declared, above.name if above and by_name else None)


def _copied_from(graph: Graph, name: str) -> str:
    node = graph.by_name.get(name)
    above = source(graph, node) if node and family(node) in ("clone", "clone_dim_order") else None
    return above.name if above else name
