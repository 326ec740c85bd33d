"""The ops of a graph, which a cut keeps or drops, and which of them lie near each other."""

import operator
from collections.abc import Collection

from torch import fx


class Ops:
    def __init__(self, graph: fx.Graph) -> None:
        self._nodes = list(graph.nodes)
        self.all = [node for node in self._nodes if _is_op(node)]
        """In running order. A getitem goes with the op whose result it takes."""

    def around(self, names: Collection[str], radius: int) -> list[fx.Node]:
        """The ops of these names, and those that are at most `radius` ops away."""
        near = {op_of(node) for node in self._nodes if node.name in names}
        for _ in range(radius):
            for node in self.with_getitems(near):
                near.update(op_of(given) for given in node.all_input_nodes)
                near.update(op_of(user) for user in node.users)
            near.intersection_update(self.all)
        return [op for op in self.all if op in near]

    def with_getitems(self, ops: Collection[fx.Node]) -> list[fx.Node]:
        kept = set(ops)
        return [node for node in self._nodes if op_of(node) in kept]

    def read_by(self, calls: list[fx.Node]) -> list[fx.Node]:
        """The other nodes whose values `calls` read."""
        read = {given for node in calls for given in node.all_input_nodes}
        read.difference_update(calls)
        return [node for node in self._nodes if node in read]


def op_of(node: fx.Node) -> fx.Node:
    while _takes_a_result(node):
        node = node.all_input_nodes[0]
    return node


def _is_op(node: fx.Node) -> bool:
    return node.op.startswith("call_") and not _takes_a_result(node)


def _takes_a_result(node: fx.Node) -> bool:
    """A getitem on an input, or with a slice or a tensor for its index, is an op of its own."""
    if node.target is not operator.getitem:
        return False
    source, index = node.args
    return isinstance(source, fx.Node) and source.op.startswith("call_") and type(index) is int
