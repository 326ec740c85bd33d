"""The card that says where the time goes."""

from collections.abc import Hashable, Iterable, Sequence

from graphscope.analysis.facts.modules import source_of
from graphscope.analysis.facts.timing import TimingRow
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.operators import is_delegate_call, op_name
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Row, dotted, grouped, share_of
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import counted, duration
from graphscope.model import Graph

_OWN_ROW_SHARE = 0.25
"""A call that takes more of the time than this has a row of its own, though it shares a line."""


def time_card(facts: MethodFacts) -> Card:
    calls, trouble = facts.times.rows, facts.times.trouble
    if facts.figures.seconds is None or not calls:
        return unanswered("time", trouble)
    graph = facts.owner.result.graph
    total = _seconds(calls)

    def row_key(call: TimingRow) -> Hashable:
        has_own_row = call.seconds > _OWN_ROW_SHARE * total
        return _op_and_line(graph, call), call.path if has_own_row else None

    groups = sorted(grouped(calls, row_key), key=_seconds, reverse=True)
    rows = tuple(_row(graph, group, _seconds(groups[0])) for group in groups[:MOST_ROWS])
    outside = _seconds(call for call in calls if _op_and_line(graph, call) is not None)
    where = "on this machine, not on the device" if calls[0].origin == "host" else "in the ETDump"
    caption = f"{where}; ops outside the delegates take {share_of(outside, total):.0%}"
    return Card("time", duration(facts.figures.seconds), caption, rows, note=trouble)


def _seconds(calls: Iterable[TimingRow]) -> float:
    return sum(call.seconds for call in calls)


def _op_and_line(graph: Graph, call: TimingRow) -> str | None:
    """None for the call of a delegate."""
    node = graph.node_at(call.path)
    if node is None or is_delegate_call(node):
        return None
    return dotted(op_name(node), source_of(node))


def _row(graph: Graph, calls: Sequence[TimingRow], most_seconds: float) -> Row:
    slowest = max(calls, key=lambda call: call.seconds)
    op = _op_and_line(graph, slowest)
    name = counted(len(calls), "delegate") if op is None else op
    spent = duration(_seconds(calls))
    if len(calls) == 1:
        name = dotted(slowest.module, name)
    elif op is not None:
        spent += f" · ×{len(calls)}"
    cells = Cell(name, slowest.step, slowest.path), Cell(spent)
    return Row(cells, share_of(_seconds(calls), most_seconds), hot=op is not None)
