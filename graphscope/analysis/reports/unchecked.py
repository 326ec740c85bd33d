"""The overview's notes on which links `verify` checked, and why it did not check the others."""

from collections import Counter
from collections.abc import Iterator, Sequence

from graphscope.analysis.facts.coverage import coverage, why_not
from graphscope.analysis.facts.links import links
from graphscope.analysis.reports.parts import Alert
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, listed
from graphscope.model import Check

_NOT_CHECKED = {
    "eager": "The first graph was not checked against the eager model",
    "runtime": "The runtime was not checked",
    "final": "What really runs was not checked against the eager model",
}


def unchecked(timeline: Timeline) -> Iterator[Alert]:
    """Nothing for a recording without `verify`, which claims no check."""
    checks = links(timeline)
    if not checks:
        return
    yield _count(timeline, checks)
    for kind, sentence in _NOT_CHECKED.items():
        of_kind = [check for check in checks if check.kind == kind]
        if missed := _missed(of_kind):
            yield _not_checked(sentence, missed, len(of_kind))


def _count(timeline: Timeline, checks: Sequence[Check]) -> Alert:
    made = len(checks) - len(_missed(checks))
    sentence = f"verify checked {made:,} of {counted(len(checks), 'link')}."
    checked, changing, reasons = coverage(timeline)
    details = [f"Values were checked in {checked:,} of {counted(changing, 'changing step')}."]
    if reasons:
        details.append(f"Not checked: {_with_counts(reasons, 'step')}.")
    if ends := _ends_compared(checks):
        details.append(f"The eager model was compared with {listed(ends)}.")
    return Alert("note", Cell(sentence), " ".join(details))


def _ends_compared(checks: Sequence[Check]) -> list[str]:
    ends = []
    for check in checks:
        if check.outcome == "not checked":
            continue
        if check.kind == "eager":
            ends.append("the first graph")
        elif check.kind == "final" and check.in_pytorch:
            ends.append("the last graph that runs in PyTorch")
        elif check.kind == "final":
            ends.append("what really runs")
    return list(dict.fromkeys(ends))


def _missed(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.outcome == "not checked"]


def _not_checked(sentence: str, missed: Sequence[Check], owed: int) -> Alert:
    reasons = Counter(map(why_not, missed))
    step = missed[0].step
    if len(missed) == owed and len(reasons) == 1:
        return Alert("note", Cell(f"{sentence}: {why_not(missed[0])}.", step))
    sentence = f"{sentence} in {len(missed):,} of {counted(owed, 'link')}."
    return Alert("note", Cell(sentence, step), f"Not checked: {_with_counts(reasons, 'link')}.")


def _with_counts(reasons: Counter[str], noun: str) -> str:
    return "; ".join(
        f"{reason} ({counted(count, noun)})" for reason, count in reasons.most_common()
    )
