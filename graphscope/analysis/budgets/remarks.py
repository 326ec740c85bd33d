"""The sentences under the table: what was not measured, and what a figure leaves out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from graphscope.analysis.budgets.gates import EXAMPLE_SQNR, SQNR, Gate
from graphscope.analysis.budgets.rows import BROKEN, NOT_COMPARED, NOT_MEASURED, Row
from graphscope.analysis.reports.parts import grouped
from graphscope.analysis.wording import listed


def not_measured(rows: Sequence[Row]) -> Iterator[str]:
    lacking = (row for row in rows if row.result == NOT_MEASURED)
    for alike in grouped(lacking, lambda row: (row.gate, row.now.remark)):
        first = alike[0]
        owners = listed([row.owner for row in alike])
        yield f"A figure was not measured: the {first.gate.name} of {owners}. {first.now.remark}"


def remarks(rows: Sequence[Row]) -> Iterator[str]:
    """Each comes once. It names its methods unless it holds for that figure of them all."""
    owners: dict[tuple[Gate, str], list[str]] = defaultdict(list)
    for row in rows:
        for remark in _remarks_on(row):
            owners[row.gate, remark].append(row.owner)
    rows_of_gate = Counter(row.gate for row in rows)
    for (gate, remark), names in owners.items():
        yield remark if len(names) == rows_of_gate[gate] else f"For {listed(names)}: {remark}"
    yield from _not_compared(rows)


def _remarks_on(row: Row) -> Iterator[str]:
    now, before = row.now, row.before if row.is_compared else None
    if now.value is None or row.result in (NOT_COMPARED, NOT_MEASURED):
        return
    if now.remark:
        yield now.remark
    if before and before.remark and before.remark != now.remark:
        yield f"In the baseline: {before.remark}"
    if before and before.inputs and now.inputs and now.inputs != before.inputs:
        yield f"The {row.gate.name} is on {now.inputs}, but the baseline's is on {before.inputs}."
    elif now.inputs:
        yield f"The {row.gate.name} is on {now.inputs}."
    if row.gate is SQNR and row.budget is not None:
        yield from _below_on_example(row, row.budget)


def _below_on_example(row: Row, budget: float) -> Iterator[str]:
    sqnr = EXAMPLE_SQNR.read(row.facts).value
    if sqnr is not None and SQNR.breaks(sqnr, budget) and row.result != BROKEN:
        written = SQNR.unit.write_beside(sqnr, budget)
        yield f"On the example, which may be random and so has no budget, it is only {written}."


def _not_compared(rows: Sequence[Row]) -> Iterator[str]:
    paired = [row for row in rows if row.before and row.result != NOT_MEASURED]
    lacking = {
        "file": [row for row in paired if row.now.value is None],
        "baseline": [row for row in paired if row.baseline is None and row.now.value is not None],
    }
    for side, own in lacking.items():
        if names := list(dict.fromkeys(row.gate.name for row in own)):
            yield f"Not compared where the {side} does not tell: {listed(names)}."
