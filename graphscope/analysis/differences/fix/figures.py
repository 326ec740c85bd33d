"""The table of a Fix: each figure before and after, by model and method."""

from collections.abc import Callable, Iterator, Sequence
from math import isnan
from typing import Literal

from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.differences.changes import SAME, signed, with_share
from graphscope.analysis.differences.search import TIME_NOISE
from graphscope.analysis.facts.fixes import AccuracySearch, FixFacts, Times, written_accuracy
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Change, dotted
from graphscope.analysis.reports.questions.accuracy import seems_float
from graphscope.analysis.reports.tables import UNKNOWN
from graphscope.analysis.wording import byte_size, decibels, duration

_WITHIN_NOISE = "within the noise"
_NOT_QUANTIZED = "not quantized"


def changes(shown: Sequence[ResultPair], fix: FixFacts) -> tuple[Change, ...]:
    """A row names its model and its method only where there are several."""
    rows = [_own_accuracy(fix.accuracy)] if fix.accuracy else []
    has_several = sum(len(results.methods) for results in shown) > 1
    for results in shown:
        model = results.model if len(shown) > 1 else None
        for position, pair in enumerate(results.methods):
            method = pair.name_among_several
            if fix.accuracy is None or has_several:
                rows.append(_named(_sqnr(pair), model, method))
            if position == 0:  # All methods share the files.
                rows.append(_named(_size(results), model, None))
            rows += [_named(row, model, method) for row in _costs(pair, fix)]
    return tuple(rows)


def how_measured(shown: Sequence[ResultPair], fix: FixFacts) -> str:
    pairs = [pair for results in shown for pair in results.methods]
    sentences = [_how_scored(fix.accuracy)] if fix.accuracy else []
    scratches = [facts.scratch for pair in pairs for facts in pair.sides if facts.scratch]
    if not all(scratch.is_known for scratch in scratches):
        sentences.append("RAM leaves out the scratch of delegates that do not state it.")
    elif any(scratch.bytes for scratch in scratches):
        sentences.append("RAM includes the delegates' scratch.")
    if fix.times:
        runs = min(times.runs for times in fix.times)
        sentences.append(f"Time is CPU time on this machine, from {runs:,} interleaved runs.")
    elif any(facts.figures.seconds is not None for pair in pairs for facts in pair.sides):
        sentences.append("Time is from separate runs on this machine, whose load varies.")
    return " ".join(sentences)


def interleaved_times(pair: MethodPair, fix: FixFacts) -> Times | None:
    for times in fix.times:
        for facts in pair.sides:
            if times.method == facts.owner.method and times.model in (None, facts.owner.model):
                return times
    return None


def _named(row: Change, model: str | None, method: str | None) -> Change:
    return row._replace(name=dotted(model, method, row.name))


def _how_scored(search: AccuracySearch) -> str:
    what = "your metric" if search.by_metric else "the SQNR at the output, over all of the data"
    before, after = (
        "in the runtime" if score.in_runtime else "in PyTorch"
        for score in (search.before, search.after)
    )
    where = before if before == after else f"{before} before and {after} after"
    return f"Accuracy is {what}, {where}."


def _own_accuracy(search: AccuracySearch) -> Change:
    row = _accuracy(search.before.value, search.after.value, search.by_metric)
    return row._replace(name="accuracy of the worst method") if search.before.worst else row


def _sqnr(pair: MethodPair) -> Change:
    before, after = _of_both(pair, lambda facts: facts.figures.sqnr)
    if before is not None and after is not None:
        return _accuracy(before, after, by_metric=False)
    texts = _sqnr_text(pair.a), _sqnr_text(pair.b)
    is_float = texts == (_NOT_QUANTIZED, _NOT_QUANTIZED)
    return Change("accuracy", *texts, SAME if is_float else UNKNOWN)


def _sqnr_text(facts: MethodFacts | None) -> str:
    if facts is not None and seems_float(facts):
        return _NOT_QUANTIZED
    return _text(facts.figures.sqnr if facts else None, decibels)


def _accuracy(before: float, after: float, by_metric: bool) -> Change:
    def write(value: float) -> str:
        return written_accuracy(value, by_metric)

    row = Change("accuracy", write(before), write(after), UNKNOWN)
    change = after - before
    if before == after or write(abs(change)) == write(0):
        return row._replace(change=SAME)
    if isnan(change):
        return row
    return row._replace(change=signed(change, write), outcome=_outcome(change > 0))


def _size(results: ResultPair) -> Change:
    before = next((pair.a.figures.bytes for pair in results.methods if pair.a), None)
    after = next((pair.b.figures.bytes for pair in results.methods if pair.b), None)
    return _cost("size", before, after, byte_size)


def _costs(pair: MethodPair, fix: FixFacts) -> Iterator[Change]:
    yield _cost("RAM", *_of_both(pair, lambda facts: facts.ram_bytes), byte_size)
    delegates = _count("delegates", *_of_both(pair, lambda facts: facts.figures.delegates))
    outside = _count("ops outside", *_of_both(pair, lambda facts: facts.figures.ops_outside))
    # Fewer delegates are no gain if that is because less is delegated.
    is_plain = outside.outcome in (None, delegates.outcome)
    yield delegates if is_plain else delegates._replace(outcome=None)
    if outside.outcome:
        yield outside
    yield _time(pair, interleaved_times(pair, fix))


def _time(pair: MethodPair, times: Times | None) -> Change:
    """Only runs that took turns can show a gain, since the machine's load varies."""
    if times is not None:
        row = _cost("time", times.before, times.after, duration)
        return row if times.is_beyond_noise else row._replace(change=_WITHIN_NOISE, outcome=None)
    before, after = _of_both(pair, lambda facts: facts.figures.seconds)
    row = _cost("time", before, after, duration)._replace(outcome=None)
    if before is None or after is None:
        return row
    is_noise = abs(after - before) <= TIME_NOISE * max(before, after)
    return row._replace(change=_WITHIN_NOISE if is_noise else "may be noise")


def _count(name: str, before: float | None, after: float | None) -> Change:
    row = _cost(name, before, after, "{:,}".format)
    if before is None or after is None or before == after:
        return row
    return row._replace(change=signed(after - before, "{:,}".format))


def _cost(
    name: str, before: float | None, after: float | None, write: Callable[[float], str]
) -> Change:
    """Of a figure of which less is better. A change that rounding hides is no gain or loss."""
    row = Change(name, _text(before, write), _text(after, write), with_share(before, after, write))
    if before is None or after is None or row.before == row.after:
        return row
    return row._replace(outcome=_outcome(after < before))


def _of_both(
    pair: MethodPair, figure: Callable[[MethodFacts], float | None]
) -> tuple[float | None, float | None]:
    return figure(pair.a) if pair.a else None, figure(pair.b) if pair.b else None


def _text(value: float | None, write: Callable[[float], str]) -> str:
    return UNKNOWN if value is None else write(value)


def _outcome(is_better: bool) -> Literal["better", "worse"]:
    return "better" if is_better else "worse"
