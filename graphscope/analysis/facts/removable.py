"""The ops that a run could do without: copies that change nothing, and ops on constants alone."""

import re
from dataclasses import dataclass
from math import prod

from graphscope.analysis.facts.delegation import is_op
from graphscope.analysis.operators import family, is_delegate_call, source, users_of
from graphscope.analysis.quant import quant_op
from graphscope.model import Graph, Node, TensorType

_MOST_FOLDED_BYTES = 64_000
"""A larger result is worth storing only in place of constants that are as large."""
_IDLE_IF_THE_TYPE_STAYS = frozenset(
    {
        "alias", "clone", "clone_dim_order", "detach", "expand", "repeat", "slice", "squeeze",
        "to", "to_dim_order", "view",
    }
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Removable:
    """The names of such ops in one graph, without its subgraphs."""

    idle_copies: frozenset[str]
    constant_ops: frozenset[str]
    folded_bytes: int
    """By how much the constants that only these ops read exceed the results that are read."""


def removable(graph: Graph) -> Removable:
    computed = _computed_from_constants(graph)
    ops = [node for node in graph.nodes if is_op(node)]
    constant_ops = frozenset(node.name for node in ops if node.name in computed)
    idle = frozenset(node.name for node in ops if _is_idle_copy(graph, node))
    return Removable(idle - constant_ops, constant_ops, _folded_bytes(graph, computed))


def _is_idle_copy(graph: Graph, node: Node) -> bool:
    """A copy that is returned may be what keeps an output apart from an input."""
    if family(node) not in _IDLE_IF_THE_TYPE_STAYS or not isinstance(node.type, TensorType):
        return False
    given = source(graph, node)
    if given is None or given.type != node.type:
        return False
    return all(user.op != "output" for user in users_of(graph, node))


def _computed_from_constants(graph: Graph) -> set[str]:
    fixed = {node.name for node in graph.nodes if node.constant and not node.constant.mutated}
    fixed.update(node.name for node in graph.nodes if _is_allocation(node))
    computed: set[str] = set()
    for node in graph.nodes:
        if node.name in fixed or not _can_be_folded(node):
            continue
        reads_constants = all(name in fixed or name in computed for name in node.operands)
        if reads_constants and not _grows_large(graph, node):
            computed.add(node.name)
    return computed


def _can_be_folded(node: Node) -> bool:
    """To fold a dequantize would store the weight in float."""
    if node.op != "call_function" or node.operator is None or node.operator.random:
        return False
    return not (is_delegate_call(node) or quant_op(node))


def _grows_large(graph: Graph, node: Node) -> bool:
    read = (graph.by_name[name] for name in node.inputs)
    given = sum(_bytes_of(operand) for operand in read if not _is_allocation(operand))
    return _bytes_of(node) > max(given, _MOST_FOLDED_BYTES)


def _is_allocation(node: Node) -> bool:
    """In a finished program, an op also names the memory for its result."""
    return node.target.endswith("memory.alloc")


def _folded_bytes(graph: Graph, computed: set[str]) -> int:
    saved = 0
    for node in graph.nodes:
        users = graph.users[node.name]
        is_only_folded = bool(users) and computed.issuperset(users)
        if node.constant and is_only_folded:
            saved += node.constant.size or 0
        elif node.name in computed and not is_only_folded:
            saved -= _bytes_of(node)
    return saved


def _bytes_of(node: Node) -> int:
    if not isinstance(node.type, TensorType):
        return 0
    bits = re.search(r"\d+", node.type.dtype)
    elements = prod(size for size in node.type.shape if isinstance(size, int))
    return elements * int(bits[0]) // 8 if bits else elements
