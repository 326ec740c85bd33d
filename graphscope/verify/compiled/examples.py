"""Finds the values that a compiler was given for the placeholders of a graph."""

from collections.abc import Mapping
from typing import Any

from graphscope.execute.errors import UnrunnableError
from graphscope.model import Graph, Node
from graphscope.verify.compiled.arguments import Arguments, Modes, hold
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.values.gradients import input_names


def inputs_of(snapshot: Graph, examples: Mapping[int, Any]) -> list[Any]:
    """`examples` are by the ids of placeholders. Raises UnrunnableError if one is missing."""
    placeholders = _placeholders(snapshot)
    for id_, node in placeholders.items():
        if id_ not in examples:
            raise UnrunnableError(f"no value is known for {node.name}")
    return [examples[id_] for id_ in placeholders]


def arguments_of(
    graph: GraphCopy, snapshot: Graph, examples: Mapping[int, Any], modes: Modes
) -> Arguments:
    values = hold(inputs_of(snapshot, examples))
    return Arguments(input_names(snapshot), values, modes, graph.tensors)


def weight_positions(snapshot: Graph) -> set[int]:
    nodes = _placeholders(snapshot).values()
    return {position for position, node in enumerate(nodes) if node.constant}


def _placeholders(snapshot: Graph) -> dict[int, Node]:
    pairs = zip(snapshot.ids, snapshot.nodes, strict=True)
    return {id_: node for id_, node in pairs if node.op == "placeholder"}
