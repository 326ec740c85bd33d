"""The card that says where the lowering's own time goes, and which passes never did anything."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from graphscope.analysis.facts.passes import PassRow, is_pass, own_seconds, pass_rows
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Row, dotted, share_of
from graphscope.analysis.reports.tables import UNKNOWN, Cell, Table, TableRow
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, duration, listed
from graphscope.model import Step

_NO_PASS = "No pass is known to have run: only a recording has passes."


def passes_card(timeline: Timeline, models: int) -> Card | None:
    """It covers the whole recording, as `trace.passes` does. None if that has no pass."""
    passes = pass_rows(timeline)
    if not passes:
        return None
    own = own_seconds(timeline)
    names = _distinct_names(passes)
    most = passes[0].seconds or 0.0
    rows = tuple(_row(row, names[row], most) for row in passes)
    if own:
        headline = duration(sum(own.values()))
        caption = _shares(timeline, own, models)
    else:
        headline = _passes(len(passes))
        caption = f"in {counted(sum(row.runs for row in passes), 'run')}; their CPU time is unknown"
    note = " ".join([*_idle(passes, names), *_outside_passes(own)])
    return Card("passes", headline, caption, rows, note=note, shown=MOST_ROWS, table="passes")


def _passes(count: int) -> str:
    return "1 pass" if count == 1 else f"{count:,} passes"


def _distinct_names(passes: Sequence[PassRow]) -> dict[PassRow, str]:
    """Passes that share a name also say where they are defined."""
    counts = Counter(row.name for row in passes)
    names = {}
    for row in passes:
        is_shared = counts[row.name] > 1 and row.callee
        names[row] = f"{row.name} ({row.callee})" if is_shared else row.name
    return names


def _row(row: PassRow, name: str, most: float) -> Row:
    words = []
    if row.runs:
        words.append(UNKNOWN if row.seconds is None else duration(row.seconds))
        words.append(f"changed {row.changed:,} of {row.runs:,}")
    if row.skipped:
        words.append("skipped")
    share = share_of(row.seconds or 0.0, most) if most else None
    return Row((Cell(name, row.step), Cell(dotted(*words))), share, hot=_is_idle(row))


def _is_idle(row: PassRow) -> bool:
    return row.runs > 0 and row.changed == 0


def _shares(timeline: Timeline, own: Mapping[Step, float], models: int) -> str:
    whole = sum(own.values())
    runs = [step for step in own if is_pass(step)]
    in_passes = sum(own[step] for step in runs)
    in_vain = sum(own[step] for step in runs if not timeline.changed(step.index))
    what = f"the lowering of {models:,} models" if models > 1 else "the whole lowering"
    return (
        f"of CPU time in {what}; {share_of(in_passes, whole):.0%} of it goes to "
        f"passes, and {share_of(in_vain, whole):.0%} to runs of them that changed nothing"
    )


def _idle(passes: Sequence[PassRow], names: Mapping[PassRow, str]) -> Iterator[str]:
    ran = sum(row.runs > 0 for row in passes)
    if idle := [names[row] for row in passes if _is_idle(row)]:
        yield f"{len(idle):,} of {_passes(ran)} never changed the graph: {listed(idle)}."


def _outside_passes(own: Mapping[Step, float]) -> Iterator[str]:
    seconds: dict[str, float] = defaultdict(float)
    for step in own:
        if not is_pass(step):
            seconds[step.name] += own[step]
    if seconds:
        slowest_first = sorted(seconds, key=seconds.__getitem__, reverse=True)
        parts = [f"{name} ({duration(seconds[name])})" for name in slowest_first]
        yield f"Outside the passes, the time goes to {listed(parts)}."


def passes_table(passes: Sequence[PassRow]) -> Table:
    names = _distinct_names(passes)
    columns = ["name", "runs", "changed", "CPU time"]
    shows_skipped = any(row.skipped for row in passes)
    if shows_skipped:
        columns.append("skipped")
    rows = []
    for row in passes:
        seconds = UNKNOWN if row.seconds is None else duration(row.seconds)
        texts = [names[row], f"{row.runs:,}", f"{row.changed:,}", seconds]
        if shows_skipped:
            texts.append(f"{row.skipped:,}")
        rows.append(TableRow(tuple(map(Cell, texts))))
    return Table("Passes", tuple(columns), tuple(rows), advice=_NO_PASS)
