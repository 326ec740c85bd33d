"""Checks that a graph from any file is one that FX could hold, and of a size that can be walked."""

from collections.abc import Iterable

from graphscope.formats import limits
from graphscope.formats.errors import quoted
from graphscope.model import Graph, Node


def fault_in(graph: Graph) -> str | None:
    """Says which node is defined twice, or reads one that is not defined before it."""
    defined: set[str] = set()
    for node in graph.nodes:
        if node.name in defined:
            return f"two nodes are named {quoted(node.name)}"
        if not defined.issuperset(node.operands):
            return _misread(graph, node, defined)
        defined.add(node.name)
    if len(set(graph.ids)) != len(graph.ids):
        return "two nodes have the same id"
    return None


def _misread(graph: Graph, node: Node, defined: set[str]) -> str:
    name = next(str(name) for name in node.operands if name not in defined)
    exists = any(other.name == name for other in graph.nodes)
    cause = "is not before it (a cycle)" if exists else "does not exist (a dangling reference)"
    return f"node {quoted(node.name)} reads {quoted(name)}, which {cause}"


def check_extent(graphs: Iterable[Graph]) -> None:
    """Takes subgraphs before their parents. One that is shared counts at each of its uses."""
    sizes: dict[Graph, int] = {}
    depths: dict[Graph, int] = {}
    for graph in graphs:
        below = graph.subgraphs.values()
        sizes[graph] = max(len(graph.nodes), 1) + sum(sizes[subgraph] for subgraph in below)
        depths[graph] = 1 + max((depths[subgraph] for subgraph in below), default=0)
        limits.GRAPH_NODES.check(sizes[graph])
        limits.NESTING.check(depths[graph])
