"""Finds the operators that two lowerings of one method delegate differently."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.facts.delegation import is_op
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.programs import part
from graphscope.analysis.reports.tables import Cell, Table, TableRow, owned_table
from graphscope.model import Graph

Places: TypeAlias = Counter[str | None]
"""How many nodes of one operator are in each backend. None is outside all."""


@dataclass(frozen=True, slots=True)
class MovedOperator:
    pair: MethodPair
    operator: str
    in_a: Places
    in_b: Places


def moved_operators(pair: MethodPair) -> list[MovedOperator]:
    """Those with another count outside, and those that only one side delegates at all."""
    if pair.a is None or pair.b is None:
        return []
    a, b = _placement(pair.a), _placement(pair.b)
    moved = []
    for operator in sorted(a.keys() | b.keys()):
        in_a, in_b = a[operator], b[operator]
        if in_a[None] != in_b[None] or _is_delegated(in_a) != _is_delegated(in_b):
            moved.append(MovedOperator(pair, operator, in_a, in_b))
    return moved


def all_moved_operators(results: Iterable[ResultPair]) -> list[MovedOperator]:
    moved = []
    for result in results:
        for pair in result.methods:
            moved += moved_operators(pair)
    return moved


def placement_table(moved: Iterable[MovedOperator]) -> Table:
    rows = []
    for row in moved:
        cells = Cell(row.operator), Cell(described(row.in_a)), Cell(described(row.in_b))
        rows.append(TableRow(cells, row.pair.model, row.pair.method))
    return owned_table("Delegated differently", ("operator", "A", "B"), rows)


def described(places: Places) -> str:
    phrases = [
        f"{count} not delegated" if backend is None else f"{count} in {backend}"
        for backend, count in places.items()
    ]
    return ", ".join(phrases) or "none"


def _is_delegated(places: Places) -> bool:
    return any(backend is not None for backend in places)


def _placement(facts: MethodFacts) -> dict[str, Places]:
    """By operator. It is taken before `to_executorch` rewrites what the rounds left outside."""
    by_operator: dict[str, Places] = defaultdict(Counter)

    def count(graph: Graph, backend: str | None) -> None:
        if graph.lowered:
            backend = graph.lowered.backend
        for node in graph.nodes:
            if node.operator and is_op(node):
                by_operator[node.operator.name][backend] += 1
        for subgraph in graph.subgraphs.values():
            count(subgraph, backend)

    owner = facts.owner
    after_rounds = part(owner.rounds[-1].after, owner.method).graph if owner.rounds else None
    count(after_rounds or owner.graph, None)
    return by_operator
