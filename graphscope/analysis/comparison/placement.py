"""Finds the operators that two lowerings of one method delegate differently."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.comparison.sides import A_AND_B, Sides
from graphscope.analysis.facts.delegation import is_op
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.programs import part
from graphscope.analysis.reports.tables import UNKNOWN, Cell, Table, TableRow, owned_table
from graphscope.model import Graph


@dataclass(frozen=True, slots=True)
class Places:
    """Where the nodes of one operator are, on one side."""

    counts: Counter[str | None]
    """By backend. None is outside all."""
    tells_delegated: bool
    """False for a file that does not tell what is in its delegates."""

    @property
    def outside(self) -> int:
        return self.counts[None]

    @property
    def is_delegated(self) -> bool:
        return any(backend is not None for backend in self.counts)

    def __str__(self) -> str:
        phrases = [
            f"{count} not delegated" if backend is None else f"{count} in {backend}"
            for backend, count in self.counts.items()
        ]
        if phrases:
            return ", ".join(phrases)
        return "none" if self.tells_delegated else "none outside the delegates"


@dataclass(frozen=True, slots=True)
class MovedOperator:
    operator: str
    in_a: Places
    in_b: Places


def moved_operators(pair: MethodPair) -> list[MovedOperator]:
    """Those with another count outside, and those that only one side delegates at all."""
    if pair.a is None or pair.b is None or _hides_ops_outside(pair.a) or _hides_ops_outside(pair.b):
        return []
    a, b = _placement(pair.a), _placement(pair.b)
    a_tells, b_tells = _tells_delegated(pair.a), _tells_delegated(pair.b)
    moved = []
    for operator in sorted(a.keys() | b.keys()):
        in_a, in_b = Places(a[operator], a_tells), Places(b[operator], b_tells)
        one_delegates = a_tells and b_tells and in_a.is_delegated != in_b.is_delegated
        if in_a.outside != in_b.outside or one_delegates:
            moved.append(MovedOperator(operator, in_a, in_b))
    return moved


def _hides_ops_outside(facts: MethodFacts) -> bool:
    """A lowering that raised before any round never came to leave an op outside."""
    if facts.left_out is None:
        return facts.owner.result.step.error is not None
    return facts.figures.ops_outside is None


def _tells_delegated(facts: MethodFacts) -> bool:
    return not facts.figures.delegates or facts.figures.ops_delegated is not None


@dataclass(frozen=True, slots=True)
class PlacementRow:
    model: str | None
    method: str
    operator: str
    a: str
    b: str


def placement_rows(results: Iterable[ResultPair]) -> list[PlacementRow]:
    rows: list[PlacementRow] = []
    for result in results:
        for pair in result.methods:
            rows += _rows_of(pair)
    return rows


def _rows_of(pair: MethodPair) -> Iterator[PlacementRow]:
    """A method that could not be compared has a row too, since no row means no difference."""
    if len(pair.sides) == 2 and any(map(_hides_ops_outside, pair.sides)):
        a, b = (UNKNOWN if _hides_ops_outside(facts) else "not compared" for facts in pair.sides)
        yield PlacementRow(pair.model, pair.method, "all operators", a, b)
    for moved in moved_operators(pair):
        a, b = str(moved.in_a), str(moved.in_b)
        yield PlacementRow(pair.model, pair.method, moved.operator, a, b)


def placement_table(results: Iterable[ResultPair], sides: Sides = A_AND_B) -> Table:
    rows = []
    for row in placement_rows(results):
        cells = Cell(row.operator), Cell(row.a), Cell(row.b)
        rows.append(TableRow(cells, row.model, row.method))
    return owned_table("Delegated differently", ("operator", *sides.names), rows)


def _placement(facts: MethodFacts) -> dict[str, Counter[str | None]]:
    """By operator. It is taken before `to_executorch` rewrites what the rounds left outside."""
    by_operator: dict[str, Counter[str | None]] = defaultdict(Counter)

    def count(graph: Graph, backend: str | None) -> None:
        if graph.lowered:
            backend = graph.lowered.backend
        for node in graph.nodes:
            if node.operator and is_op(node):
                by_operator[node.operator.name][backend] += 1
        for subgraph in graph.subgraphs.values():
            count(subgraph, backend)

    owner = facts.owner
    if owner.rounds:
        whole = owner.rounds[-1].after
    else:
        whole = owner.result.step.before if owner.result.pte else None
    count(part(whole, owner.method).graph or owner.graph, None)
    return by_operator
