"""Follows a value that export cannot know back to the lines that made it."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import fx

from graphscope.capture.frontends.failed_export.graph_so_far import (
    GraphSoFar,
    is_op,
    operator_of,
    value_of,
)
from graphscope.capture.frontends.failed_export.watch import Question
from graphscope.model import Blocker, ModelLine, Source
from graphscope.model.blocker import DATA_SIZE, VALUE

_READS = frozenset({"item", "_local_scalar_dense", "tolist"})
"""The ops that turn a tensor into a Python number."""
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_MOST_LINES = 4


def question_blocker(question: Question, graph: GraphSoFar) -> Blocker:
    symbols = question.expression.free_symbols
    binders = [node for node in graph.nodes if symbols & _symbols_bound_by(node)]
    is_size = bool(binders) and not any(_short_name(node) in _READS for node in binders)
    kind = DATA_SIZE if is_size else VALUE
    return value_blocker(kind, graph.line_at(question.moment), binders, graph, question.words)


def value_blocker(
    kind: str, needed: ModelLine, holders: Iterable[fx.Node], graph: GraphSoFar, question: str = ""
) -> Blocker:
    """`holders` are the nodes whose results the line needed."""
    makers = [_maker(node, needed.source, graph) for node in holders]
    for maker in list(makers):
        source = graph.source_of(maker)
        # A line that only reads a number, or that tests what it has just made, tells too little.
        if source == needed.source or _short_name(maker) in _READS:
            makers += _before_line(maker, source, graph)
    lines: dict[Source | None, ModelLine] = {}
    for line in map(graph.line_of, makers):
        lines.setdefault(line.source, line)
    return Blocker(kind, needed, tuple(lines.values())[:_MOST_LINES], question)


def _symbols_bound_by(node: fx.Node) -> set[Any]:
    symbols = set(node.meta.get("unbacked_bindings") or ())
    value = value_of(node)
    if _short_name(node) in _READS and isinstance(value, torch.SymInt | torch.SymFloat):
        symbols |= value.node._expr.free_symbols
    return symbols


def _short_name(node: fx.Node) -> str:
    return operator_of(node).rpartition(".")[2]


def _maker(node: fx.Node, needed: Source | None, graph: GraphSoFar) -> fx.Node:
    """`if peak > 1:` compares and reads on its own line, but the value is `peak`."""
    while graph.source_of(node) == needed and node.all_input_nodes:
        operand = node.all_input_nodes[0]
        if _short_name(node) not in _READS | _COMPARISONS or not _is_one_number(operand):
            break
        node = operand
    return node


def _is_one_number(node: fx.Node) -> bool:
    shape = getattr(value_of(node), "shape", ())
    return all(type(size) is int and size == 1 for size in shape)


def _before_line(start: fx.Node, line: Source | None, graph: GraphSoFar) -> Iterator[fx.Node]:
    """The ops of other lines from which that line took the data for `start`."""
    reached = [start]
    for node in reached:
        if graph.source_of(node) == line:
            reached += [one for one in node.all_input_nodes if is_op(one) and one not in reached]
        else:
            yield node
