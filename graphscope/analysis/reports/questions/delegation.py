"""The card that says what is not delegated."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from graphscope.analysis.facts.by_source import DelegationRow
from graphscope.analysis.facts.delegation import NO_ROUND, count_ops, is_op
from graphscope.analysis.facts.modules import called_delegate, module_of
from graphscope.analysis.figures import Figures, MethodFacts
from graphscope.analysis.operators import delegates_in, is_delegate_call, op_name
from graphscope.analysis.programs import part
from graphscope.analysis.reports.parts import (
    MOST_ROWS,
    Card,
    Chart,
    Mark,
    Row,
    dotted,
    stay_outside,
    times,
)
from graphscope.analysis.reports.tables import BRANCHES_UNKNOWN, Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import counted
from graphscope.model import Node, Step


class _Piece(NamedTuple):
    """A delegate, or a run of ops between two."""

    ops: int
    is_outside: bool
    about: Cell


def delegation_card(facts: MethodFacts) -> Card:
    if facts.left_out is None:
        return unanswered("delegation")
    owner = facts.owner
    headline, caption = _answer(facts, len(facts.left_out))
    nodes = {op.path: op.node for op in facts.left_out}
    rows = tuple(_row(line, nodes) for line in facts.by_source)
    chart = _strip(owner.rounds[-1] if owner.rounds else owner.result.step, owner.method)
    return Card("delegation", headline, caption, rows, chart, shown=MOST_ROWS, table="delegation")


def _answer(facts: MethodFacts, calls_outside: int) -> tuple[str, str]:
    """The headline and the caption."""
    figures = facts.figures
    if figures.delegates is None:
        known = counted(len(delegates_in(facts.owner.graph)), "delegate")
        caption = f"and {counted(calls_outside, 'op')} outside. {BRANCHES_UNKNOWN}"
        return f"at least {known}", caption
    delegates = counted(figures.delegates, "delegate")
    if figures.ops_outside is None:
        return delegates, f"and {counted(calls_outside, 'other call')}; the count of ops is unknown"
    outside = stay_outside(figures.ops_outside)
    if (percent := _percent_delegated(figures)) is not None:
        return f"{percent}% of ops", f"in {delegates}; {outside}"
    if figures.ops_delegated is None:
        return delegates, f"of an unknown number of ops; {outside}"
    return delegates, f"and {outside}"


def _percent_delegated(figures: Figures) -> int | None:
    """Rounded down, so that 100 means all. None if no op is known to be delegated."""
    if figures.ops_delegated in (None, 0) or figures.ops_outside is None:
        return None
    assert figures.ops_delegated is not None
    return 100 * figures.ops_delegated // (figures.ops_delegated + figures.ops_outside)


def _row(line: DelegationRow, nodes: Mapping[str, Node]) -> Row:
    first = line.nodes[0]
    names = Counter(op_name(nodes[path]) for path in line.nodes)
    ops = ", ".join(times(name, count) for name, count in names.most_common())
    if line.splits:
        ops += f" · splits {line.splits}×"
    cells = [Cell(line.source or nodes[first].name, line.step, first), Cell(ops)]
    if line.reasons != [NO_ROUND]:
        cells.append(Cell(dotted(*line.reasons)))
    return Row(tuple(cells))


def _strip(step: Step, method: str) -> Chart:
    pieces = list(_pieces(step, method))
    total = sum(piece.ops for piece in pieces)
    marks = []
    start = 0
    for piece in pieces:
        marks.append(Mark(start / total, 0, piece.ops / total, 1, piece.is_outside, piece.about))
        start += piece.ops
    return Chart("The delegates and the ops outside them, in running order", tuple(marks))


def _pieces(step: Step, method: str) -> Iterator[_Piece]:
    prefix, graph = part(step.after, method)
    if graph is None or graph.lowered:
        return
    called = (node for node in graph.nodes if is_op(node) or is_delegate_call(node))
    for is_outside, run in groupby(called, is_op):
        nodes = list(run)
        if is_outside:
            names = ", ".join(dict.fromkeys(op_name(node) for node in nodes[:6]))
            about = f"{counted(len(nodes), 'op')} outside: {names}"
            yield _Piece(len(nodes), True, Cell(about, step.index, prefix + nodes[0].name))
            continue
        for call in nodes:
            delegate = called_delegate(graph, call)
            ops = count_ops(delegate) if delegate else 0
            about = dotted(*call.inputs[:1], module_of(graph, call))
            yield _Piece(max(ops, 1), False, Cell(about, step.index, prefix + call.name))
