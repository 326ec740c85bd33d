"""Writes a verdict as a short comment for a pull request."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from graphscope.analysis.budgets.findings import Judged
from graphscope.analysis.budgets.gates import MARGINS, Gate
from graphscope.analysis.budgets.readings import Reading
from graphscope.analysis.budgets.rows import (
    BETTER,
    BROKEN,
    NOT_COMPARED,
    NOT_MEASURED,
    OK,
    WORSE,
    Row,
)
from graphscope.analysis.budgets.verdict import Verdict
from graphscope.analysis.reports.markdown import literal
from graphscope.analysis.reports.parts import dotted
from graphscope.analysis.wording import counted, listed
from graphscope.model.text import shortened

_ROWS, _MOST_ROWS = 16, 24
"""Only the rows that do not pass may take the table past the first."""
_MOST_ITEMS = 6
_LONGEST_CELL, _LONGEST_ITEM = 120, 400
_URGENCY = (BROKEN, WORSE, NOT_MEASURED, BETTER, OK)
_NOT_PASSING = (BROKEN, WORSE, NOT_MEASURED)


def verdict_markdown(verdict: Verdict, file: str, baseline: str | None) -> str:
    rows = [row for row in verdict.rows if row.result != NOT_COMPARED]
    shown = _most_urgent(rows)
    subject = file if baseline is None else f"{file} against {baseline}"
    failing = [_finding_item(judged) for judged in verdict.findings if judged.fails]
    unchecked = [f"**not checked**: {_item(sentence)}" for sentence in verdict.unchecked]
    notes = [*verdict.notes, *_other_warnings(verdict)]
    if any(row.is_compared for row in rows):
        notes.append(MARGINS)
    blocks = [
        f"### {literal(subject)}: {_headline(verdict)}",
        _table(shown),
        _left_out([row for row in rows if row not in shown]),
        "\n".join(f"- {item}" for item in (*_first_few(failing), *_first_few(unchecked))),
        " ".join(map(_item, notes)),
    ]
    return "\n\n".join(block for block in blocks if block)


def _headline(verdict: Verdict) -> str:
    if not verdict.fails:
        return "could not be checked" if verdict.unchecked else "passed"
    results = Counter(row.result for row in verdict.rows)
    severities = Counter(one.finding.severity for one in verdict.findings if one.fails)
    counts = {
        "broken budget": results[BROKEN],
        "worse figure": results[WORSE],
        "error": severities["error"],
        "new warning": severities["warning"],
    }
    return f"failed, with {listed([counted(n, noun) for noun, n in counts.items() if n])}"


def _most_urgent(rows: Sequence[Row]) -> list[Row]:
    """In their own order."""
    not_passing = sum(row.result in _NOT_PASSING for row in rows)
    ranked = sorted(rows, key=lambda row: (_URGENCY.index(row.result), _room(row)))
    kept = ranked[: min(max(not_passing, _ROWS), _MOST_ROWS)]
    return [row for row in rows if row in kept]


def _room(row: Row) -> float:
    """The share of its budget that is left, so that the tightest figures are the ones shown."""
    if row.budget is None or row.now.value is None:
        return 1.0
    left = row.now.value - row.budget if row.gate.more_is_better else row.budget - row.now.value
    return left / max(abs(row.budget), abs(row.now.value), 1)


def _left_out(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    results = Counter(row.result for row in rows)
    tally = ", ".join(f"{results[result]} {result}" for result in _URGENCY if result in results)
    return f"Not shown: {counted(len(rows), 'more figure')} ({tally}). `--json` has them all."


def _table(rows: Sequence[Row]) -> str:
    """A column that no row fills is left out."""
    if not rows:
        return ""
    cells = [_cells(row) for row in rows]
    columns = [column for column in cells[0] if any(line[column] for line in cells)]
    lines = [columns, ["---"] * len(columns)]
    lines += ([line[column] for column in columns] for line in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(row: Row) -> dict[str, str]:
    unit = row.gate.unit
    in_full = _looks_like_its_limit(row)
    write = partial(unit.write_beside, limit=row.budget) if in_full else unit.write
    texts = {
        "model": row.model or "",
        "method": row.method or "all",
        "figure": row.gate.name,
        "baseline": _written(row.before, write),
        "now": _written(row.now, write) or "unknown",
        "change": _change(row),
        "budget": "" if row.budget is None else _limit(row.gate, row.budget, in_full),
        "result": row.result,
        "module": row.module or "",
        "step": row.step or "",
    }
    cells = {column: literal(shortened(text, _LONGEST_CELL)) for column, text in texts.items()}
    if row.result in _NOT_PASSING:
        cells["result"] = f"**{row.result}**"
    return cells


def _written(reading: Reading | None, write: Callable[[float], str]) -> str:
    if reading is None or reading.value is None:
        return ""
    text = write(reading.value)
    return f"{text} + {reading.not_counted}" if reading.not_counted else text


def _looks_like_its_limit(row: Row) -> bool:
    """Whether rounding would hide on which side of its budget, or of the baseline, it is."""
    unit, value = row.gate.unit, row.now.value
    if value is None:
        return False
    if row.budget is not None and unit.write(value) == unit.write(row.budget):
        return value != row.budget or not unit.is_round(value)
    has_moved = row.is_worse or row.is_better
    return has_moved and row.baseline is not None and unit.write(value) == unit.write(row.baseline)


def _limit(gate: Gate, budget: float, in_full: bool) -> str:
    unit = gate.unit
    write = unit.write if unit.is_round(budget) and not in_full else unit.write_exactly
    return f"{'min' if gate.more_is_better else 'max'} {write(budget)}"


def _change(row: Row) -> str:
    value, baseline = row.now.value, row.baseline
    if value is None or baseline is None or value == baseline or row.now.is_partial:
        return ""
    amount = row.gate.unit.write(abs(value - baseline))
    if amount == row.gate.unit.write(0):
        return ""
    return f"{'+' if value > baseline else '−'}{amount}"


def _finding_item(judged: Judged) -> str:
    finding, step = judged.finding, judged.step
    kind = f"new {finding.severity}" if judged.is_new else finding.severity
    owner = dotted(judged.model, step.method, judged.module)
    place = f"{step.name} (step {step.index})"
    where = f"in {owner}, at {place}" if owner else f"at {place}"
    return f"**{kind}**: {_item(f'{finding.rule} {where}.')} {_item(finding.message)}"


def _other_warnings(verdict: Verdict) -> Iterator[str]:
    others = [judged for judged in verdict.findings if not judged.fails]
    if known := [judged for judged in others if judged.is_new is False]:
        yield f"Not new: {_warnings(known)}."
    if unknown := [judged for judged in others if judged.is_new is None]:
        if verdict.has_baseline:
            yield f"Not compared: {_warnings(unknown)}, which the baseline could not have shown."
        else:
            yield f"Not counted without a baseline: {_warnings(unknown)}."


def _warnings(findings: Sequence[Judged]) -> str:
    rules = list(dict.fromkeys(judged.finding.rule for judged in findings))
    return f"{counted(len(findings), 'warning')} ({listed(rules)})"


def _item(text: str) -> str:
    return literal(shortened(text, _LONGEST_ITEM))


def _first_few(items: Sequence[str]) -> list[str]:
    if len(items) <= _MOST_ITEMS + 1:
        return list(items)
    return [*items[:_MOST_ITEMS], f"and {len(items) - _MOST_ITEMS} more, which `--json` has"]
