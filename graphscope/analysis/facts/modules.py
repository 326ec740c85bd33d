"""Ties nodes to the words of the user's model: its modules and its source lines."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from graphscope.analysis.operators import is_delegate_call
from graphscope.analysis.quant import quant_op
from graphscope.model import Graph, Node, Ref, Source, refs

_INDEX = re.compile(r"(?<=\.)\d+(?=\.|$)|^\d+(?=\.)")


def module_of(graph: Graph, node: Node) -> str | None:
    """The innermost module. For a delegate's call, the one that holds all of its ops."""
    held = graph.by_name.get(node.inputs[0]) if is_delegate_call(node) and node.inputs else None
    if inner := held and graph.subgraph_of(held):
        stacks = [each.module for each in inner.nodes if each.operator and each.module]
        return next(reversed(_shared(stacks)), None)
    return node.module[-1] if node.module else None


def source_of(node: Node) -> str | None:
    return line_of(node.source)


def line_of(source: Source | None) -> str | None:
    """`attention.py:88`."""
    if source is None:
        return None
    file = source.file.replace("\\", "/").rpartition("/")[2]
    return f"{file}:{source.line}"


def reader_of(graph: Graph, node: Node) -> tuple[Node, str] | None:
    """The op that a constant is for, past its quantize and dequantize, and its name there."""
    for name in graph.users[node.name][:1]:
        user = graph.by_name[name]
        role = next((k for k, v in user.arguments().items() if Ref(node.name) in refs(v)), "")
        if not quant_op(user):
            return user, role
        if found := reader_of(graph, user):
            is_data = user.operands[0] == node.name
            return found[0], found[1] if is_data else f"{found[1]}_{role}"
    return None


def starred(module: str) -> str:
    """`layers.*.mlp` for `layers.3.mlp`: equal for the repeats of a module."""
    return _INDEX.sub("*", module)


def repeated(modules: Iterable[str]) -> str:
    """One name for the repeats of a module: `layers.*.mlp ×32`."""
    first, *others = dict.fromkeys(modules)
    return f"{starred(first)} ×{1 + len(others)}" if others else first


def wrapper_of(modules: Iterable[str]) -> str:
    """What all these names begin with, such as `model.model.`, which says nothing."""
    # An index keeps the word before it: `layers.3`.
    heads = (_INDEX.split(name)[0].rstrip(".").split(".")[:-1] for name in modules if "." in name)
    return "".join(f"{word}." for word in _shared(heads))


def _shared(lists: Iterable[Sequence[str]]) -> list[str]:
    """The words that all begin with."""
    columns = zip(*lists, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
