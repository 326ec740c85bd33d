"""Finds the writes to a graph's buffers and inputs, made in place or returned as outputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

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
"""These share their operand's memory. A schema may be missing, or may not say so."""
CONVERSIONS = ("contiguous", "to", "type_as")
"""These return their operand if it has the right type already, and else a copy."""


class HoldingDelegate(NamedTuple):
    """A delegate that holds a state."""

    delegate: str
    """Its name, with its backend's."""
    path: str
    """Of the state's node inside it."""


class _Write(NamedTuple):
    path: str
    """Of the op that writes."""
    holder: str
    """The node in whose memory it writes."""


@dataclass(slots=True)
class Uses:
    """The paths of the nodes that stand for one state, and of those that write it."""

    holders: list[str] = field(default_factory=list)
    delegates: list[HoldingDelegate] = field(default_factory=list)
    in_place: list[str] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    delegated: list[str] = field(default_factory=list)

    @property
    def written(self) -> bool:
        return bool(self.in_place or self.returned or self.delegated)


def uses(graph: Graph, user_io: UserIO) -> dict[State, Uses]:
    states = _states(graph, user_io)
    by_state: dict[State, Uses] = defaultdict(Uses)
    for name, state in states.items():
        by_state[state].holders.append(name)
    for write in _in_place(graph):
        if write.holder in states:
            by_state[states[write.holder]].in_place.append(write.path)
    _add_returned(by_state, graph, user_io, states)
    _add_delegates(by_state, graph)
    return dict(by_state)


def _states(graph: Graph, user_io: UserIO) -> dict[str, State]:
    """The state that each node stands for, by the node's name."""
    states: dict[str, State] = {}
    for node in graph.nodes:
        if node.constant:
            states[node.name] = node.constant.name
    for node in graph.nodes:
        if node.op == "get_attr" and not node.constant:
            states[node.name] = node.target
    for position, node in enumerate(user_io.inputs):
        states[node.name] = position
    return states


def _add_returned(
    by_state: dict[State, Uses], graph: Graph, user_io: UserIO, states: Mapping[str, State]
) -> None:
    for spec, value in user_io.outputs:
        if not (spec.kind.endswith("_mutation") and spec.target and isinstance(value, Ref)):
            continue
        state: State = spec.target
        if spec.kind == "user_input_mutation":
            state = states.get(spec.target, spec.target)
        is_unchanged = states.get(_copied_from(graph, value)) == state
        if not is_unchanged:
            by_state[state].returned.append(str(value))


def _add_delegates(by_state: dict[State, Uses], graph: Graph) -> None:
    for name, delegate in graph.subgraphs.items():
        if not (delegate.lowered and delegate.signature):
            continue
        title = f"{name} ({delegate.lowered.backend})"
        for spec in delegate.signature.inputs:
            if spec.target:
                by_state[spec.target].delegates.append(
                    HoldingDelegate(title, f"{name}/{spec.name}")
                )
        for spec in delegate.signature.outputs:
            if spec.kind == "buffer_mutation" and spec.target:
                by_state[spec.target].delegated.append(f"{name}/{spec.name}")


def written_in_place(graph: Graph) -> set[str]:
    """The nodes in whose memory some op writes, directly or through a view."""
    written = {write.holder for write in _in_place(graph)}
    for node in graph.nodes:
        # A norm in training moves its statistics, although its schema does not say so.
        if node.operator and "running_mean" in node.operator.parameters:
            is_training = node.arguments().get("training") is True
            if is_training and "functional" not in node.operator.name:
                written.update(_given_as(node, ("running_mean", "running_var")))
    return written


def _given_as(node: Node, parameters: Iterable[str]) -> list[str]:
    """The nodes that a call is given for these parameters."""
    arguments = node.arguments()
    return list(refs(tuple(arguments.get(parameter) for parameter in parameters)))


def _in_place(graph: Graph) -> Iterator[_Write]:
    has_writes = any(node.operator and node.operator.writes for node in graph.nodes)
    if not has_writes and not graph.subgraphs:
        return
    holders: dict[str, str] = {}  # For each node so far, the first node that had its memory.
    for node in graph.nodes:
        shared = _shares_with(graph, node)
        holders[node.name] = node.name if shared is None else holders.get(shared, node.name)
        if node.operator is None:
            continue
        if node.operator.writes:
            if not _copies_onto_itself(node, holders):
                written = _given_as(node, node.operator.writes)
                for holder in dict.fromkeys(holders.get(name, name) for name in written):
                    yield _Write(node.name, holder)
        elif node.operator.dialect == "higher_order":
            for write in _in_regions(graph, node):
                yield _Write(write.path, holders.get(write.holder, write.holder))


def _copies_onto_itself(node: Node, holders: Mapping[str, str]) -> bool:
    return op_name(node) == "copy_" and len({holders.get(name) for name in node.operands}) == 1


def _in_regions(graph: Graph, call: Node) -> Iterator[_Write]:
    """The writes to the call's operands that are made inside a region, such as `no_grad`."""
    for name in call.inputs:
        operand = graph.by_name.get(name)
        region = None if operand is None else graph.subgraph_of(operand)
        if operand is None or region is None or region.lowered:
            continue
        # A region takes the last operands of its call as its inputs.
        inputs = [node.name for node in placeholders(region)]
        outer_names = dict(zip(reversed(inputs), reversed(call.operands), strict=False))
        for write in _in_place(region):
            if write.holder in outer_names:
                yield _Write(f"{operand.target}/{write.path}", outer_names[write.holder])


def _shares_with(graph: Graph, node: Node) -> str | None:
    """The operand whose memory a view, or the result of an in-place op, has."""
    name = op_name(node)
    if node.operator is None or name.endswith("_copy"):
        return None
    operand = source(graph, node)
    if name in CONVERSIONS:
        if operand is None or not operand.type or node.arguments().get("copy"):
            return None
        return operand.name if operand.type == node.type else None
    if name == "getitem" and operand is not None and _views_several(graph, operand):
        for position, viewed in enumerate(operand.operands):
            if position == node.args[-1]:
                return viewed
        return None
    declared = _given_as(node, node.operator.aliases)
    if declared:
        return declared[0]
    if operand is not None and (family(node) in ALIASES or name.endswith("_")):
        return operand.name
    return None


def _views_several(graph: Graph, node: Node) -> bool:
    """Whether it is given a list of tensors, and returns a view of each."""
    return family(node) in ALIASES and source(graph, node) is None


def _copied_from(graph: Graph, name: str) -> str:
    """The node that this one is a clone of, or else this one."""
    node = graph.by_name.get(name)
    if node is None or family(node) not in ("clone", "clone_dim_order"):
        return name
    original = source(graph, node)
    return name if original is None else original.name
