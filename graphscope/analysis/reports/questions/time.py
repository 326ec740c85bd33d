"""The card that says where the time goes."""

from collections.abc import Hashable, Iterator, Sequence

from graphscope.analysis.facts.modules import source_of
from graphscope.analysis.facts.timing import MethodTimes, TimingRow, time_of, written_time
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.operators import is_delegate_call, op_name
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Row, dotted, grouped, share_of
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import counted, listed
from graphscope.model import Graph
from graphscope.model.metric import TICKS, Runs
from graphscope.model.pte import HOST

_OWN_ROW_SHARE = 0.25
"""A call that takes more of the time than this has a row of its own, though it shares a line."""
_NOTABLE_SHARE = 0.05
_RUNS_FOR_AN_OUTLIER = 10
"""For each so many runs, the spread leaves out the fastest one and the slowest one."""
_GIVE_THE_RATE = "give gs.load the clock_hz, or graphscope report --clock-hz"


def time_card(facts: MethodFacts) -> Card:
    times = facts.times
    calls, total = times.rows, times.total
    if total is None or not calls:
        return unanswered("time", times.trouble)
    graph = facts.owner.result.graph
    of_calls = time_of(calls)

    def row_key(call: TimingRow) -> Hashable:
        has_own_row = time_of([call]) > _OWN_ROW_SHARE * of_calls
        return _op_and_line(graph, call), call.path if has_own_row else None

    groups = sorted(grouped(calls, row_key), key=time_of, reverse=True)
    most = time_of(groups[0])
    rows = []
    for group in groups:
        # A line's ops may be in different branches, which no one run goes through.
        spent = written_time(min(time_of(group), total), times.unit)
        rows.append(_row(graph, group, spent, share_of(time_of(group), most)))
    outside = time_of(call for call in calls if _op_and_line(graph, call) is not None)
    is_host = calls[0].origin == HOST
    where = "on this machine, not on the device" if is_host else "in the ETDump"
    caption = (
        f"{where}; ops outside the delegates take {share_of(outside, max(total, of_calls)):.0%}"
    )
    note = " ".join(_sentences(times, is_host))
    if total - of_calls > _NOTABLE_SHARE * total:
        note += f" {written_time(total - of_calls, times.unit)} of the total is in no op."
    headline = written_time(total, times.unit)
    return Card("time", headline, caption, tuple(rows), note=note, shown=MOST_ROWS, table="timing")


def _op_and_line(graph: Graph, call: TimingRow) -> str | None:
    """None for the call of a delegate."""
    node = graph.node_at(call.path)
    if node is None or is_delegate_call(node):
        return None
    return dotted(op_name(node), source_of(node))


def _row(graph: Graph, calls: Sequence[TimingRow], spent: str, share: float) -> Row:
    slowest = max(calls, key=lambda call: time_of([call]))
    op = _op_and_line(graph, slowest)
    name = counted(len(calls), "delegate") if op is None else op
    if len(calls) == 1:
        # Nothing else tells the delegates of a bare `.pte` apart.
        name = dotted(slowest.module or (slowest.path if op is None else None), name)
    elif op is not None:
        spent += f" · ×{len(calls)}"
    cells = Cell(name, slowest.step, slowest.path), Cell(spent)
    return Row(cells, share, hot=op is not None)


def _sentences(times: MethodTimes, is_host: bool) -> Iterator[str]:
    """How the total was taken."""
    if times.runs and times.runs.times:
        yield _spread(times.runs, times.unit)
        if times.runs.others:
            yield f"Left out: {counted(times.runs.others, 'run')} through faster branches."
            yield "Their ops have rows too, so the rows may add up to more than the total."
        yield _input_sizes(times.runs)
    elif times.whole_run is None:
        yield "The sum of its ops, since no whole run was timed."
    if not is_host:
        yield _unit(times)
    if times.trouble:
        yield f"Doubtful: {times.trouble}."


def _spread(runs: Runs, unit: str) -> str:
    count = len(runs.times)
    if count == 1:
        return "One run, so the spread is unknown."
    outliers = count // _RUNS_FOR_AN_OUTLIER
    usual = sorted(runs.times)[outliers : count - outliers]
    span = f"from {written_time(usual[0], unit)} to {written_time(usual[-1], unit)}"
    if outliers:
        return f"Median of {count:,} runs, {len(usual):,} of them {span}."
    return f"Median of {count} runs, {span}."


def _input_sizes(runs: Runs) -> str:
    if runs.input_sizes is None:
        return "The input sizes are unknown."
    shapes = [str(list(shape)) for shape in runs.input_sizes]
    return f"Input sizes: {listed(shapes)}." if shapes else "No input is a tensor."


def _unit(times: MethodTimes) -> str:
    if times.clock_hz is not None:
        return f"The dump's ticks are taken at {times.clock_hz / 1e6:.9g} MHz, as given."
    if times.unit == TICKS:
        return (
            "The unit is ticks (inferred), since the program is for a microcontroller; "
            f"for seconds, {_GIVE_THE_RATE}."
        )
    assumed = "The dump states no unit, so nanoseconds are assumed"
    if times.runs and times.runs.wrapped:
        assumed += ", though its counter wraps at 32 bits, as one of cycles does"
    return f"{assumed}; for another unit, {_GIVE_THE_RATE}."
