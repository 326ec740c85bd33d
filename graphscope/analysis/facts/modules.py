"""Ties nodes to the words of the user's model: its modules and its source lines."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graphscope.analysis.operators import is_delegate_call
from graphscope.analysis.quant import quant_op
from graphscope.model import Graph, Node, Ref, Source, refs

_INDEX = re.compile(r"(?<=\.)\d+(?=\.|$)|^\d+(?=\.)")


class Reader(NamedTuple):
    """The op that a constant is for."""

    node: Node
    role: str
    """What the op calls it: `weight`, or `weight_scales` for the scales of that weight."""


def innermost_module(node: Node) -> str | None:
    return node.module[-1] if node.module else None


def module_of(graph: Graph, node: Node) -> str | None:
    """The innermost module. For a delegate's call, the one that holds all of its ops."""
    delegate = called_delegate(graph, node)
    if delegate is None:
        return innermost_module(node)
    return _shared_module([op.module for op in delegate.nodes if op.operator and op.module])


def called_delegate(graph: Graph, node: Node) -> Graph | None:
    """The graph of the delegate that `node` calls, if it calls one."""
    if not (is_delegate_call(node) and node.inputs):
        return None
    holder = graph.by_name.get(node.inputs[0])
    return graph.subgraph_of(holder) if holder else None


def _shared_module(stacks: Sequence[Sequence[str]]) -> str | None:
    """The innermost module that is in all of these stacks."""
    shared = None
    for modules in zip(*stacks, strict=False):
        if len(set(modules)) > 1:
            break
        shared = modules[0]
    return shared


def source_of(node: Node) -> str | None:
    return line_of(node.source)


def line_of(source: Source | None) -> str | None:
    """`attention.py:88`."""
    if source is None:
        return None
    file = source.file.replace("\\", "/").rpartition("/")[2]
    return f"{file}:{source.line}"


def reader_of(graph: Graph, node: Node) -> Reader | None:
    """The first op that reads a constant, past its quantize and dequantize."""
    users = graph.users[node.name]
    if not users:
        return None
    user = graph.by_name[users[0]]
    roles = (name for name, value in user.arguments().items() if Ref(node.name) in refs(value))
    role = next(roles, "")
    if not quant_op(user):
        return Reader(user, role)
    reader = reader_of(graph, user)
    if reader is None or user.operands[0] == node.name:
        return reader
    return Reader(reader.node, f"{reader.role}_{role}")


def starred(module: str) -> str:
    """`layers.*.mlp` for `layers.3.mlp`: equal for the repeats of a module."""
    return _INDEX.sub("*", module)


def repeated(modules: Iterable[str]) -> str:
    """One name for the repeats of a module: `layers.*.mlp ×32`."""
    first, *others = dict.fromkeys(modules)
    return f"{starred(first)} ×{1 + len(others)}" if others else first
