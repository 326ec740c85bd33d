"""The table at the head of a comparison: for each topic, A beside B with the change."""

from collections.abc import Callable, Iterator, Sequence

from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.differences.search import TIME_NOISE
from graphscope.analysis.facts.loading import operators
from graphscope.analysis.figures import Figures, MethodFacts
from graphscope.analysis.reports.parts import Card, dotted
from graphscope.analysis.reports.questions.accuracy import seems_float
from graphscope.analysis.reports.tables import UNKNOWN, Cell, Table, TableRow, some
from graphscope.analysis.wording import byte_size, counted, decibels, duration

SAME = "same"
_SIZE = "size"
"""It is that of the files, which all methods share."""
_FIGURES: dict[str, tuple[str, Callable[[float], str], float]] = {
    "delegates": ("delegates", "{:,}".format, 0),
    "ops_delegated": ("ops delegated", "{:,}".format, 0),
    "ops_outside": ("ops outside", "{:,}".format, 0),
    "bytes": (_SIZE, byte_size, 0),
    "arena_bytes": ("arena", byte_size, 0),
    "scratch_bytes": ("scratch", byte_size, 0),
    "seconds": ("time", duration, TIME_NOISE),
    "ticks": ("ticks", "{:,}".format, TIME_NOISE),
}
"""For each field of Figures: its name, how it is written, and the share of it that is noise."""


def changes_table(cards: Sequence[Card], pair: MethodPair | None = None) -> Table:
    """`cards` has A's and then B's for each topic. Those of `torch.compile` have no `pair`."""
    rows = []
    for a, b in zip(cards[::2], cards[1::2], strict=True):
        if pair is None:
            texts = a.headline or UNKNOWN, b.headline or UNKNOWN, _change_of_headline(a, b)
        else:
            texts = _answer(a, pair.a), _answer(b, pair.b), _change(a.topic, pair)
        rows.append(TableRow(tuple(map(Cell, (a.topic, *texts)))))
    return Table("Changes", ("topic", "A", "B", "change"), tuple(rows))


def moved_figures(results: ResultPair) -> list[tuple[str, ...]]:
    """The name, A, B and the change of each figure that both sides know, and that has moved."""
    rows: list[tuple[str, ...]] = []
    for pair in results.methods:
        if pair.a is None or pair.b is None:
            continue
        for figure, *cells in _moved(pair.a, pair.b):
            method = None if figure == _SIZE else pair.name_among_several
            rows.append((dotted(method, figure), *cells))
    return list(dict.fromkeys(rows))


def _moved(in_a: MethodFacts, in_b: MethodFacts) -> Iterator[tuple[str, str, str, str]]:
    for field, (name, write, noise) in _FIGURES.items():
        a, b = getattr(in_a.figures, field), getattr(in_b.figures, field)
        if a is not None and b is not None and abs(a - b) > noise * max(a, b):
            yield name, write(a), write(b), with_share(a, b, write)
    ratios = in_a.figures.sqnr, in_b.figures.sqnr
    change = _accuracy(in_a, in_b)
    if ratios[0] != ratios[1] and change not in (SAME, UNKNOWN):
        a, b = ("not quantized" if sqnr is None else decibels(sqnr) for sqnr in ratios)
        yield "SQNR", a, b, change


def _change_of_headline(a: Card, b: Card) -> str:
    """Two graph breaks on each side need not be the same two."""
    if not (a.headline and b.headline):
        return UNKNOWN
    return "same figure" if a.headline == b.headline else "differs"


def _answer(card: Card, facts: MethodFacts | None) -> str:
    if facts is None:
        return "absent"
    if card.topic == "accuracy" and seems_float(facts):
        return "not quantized"
    return card.headline or UNKNOWN


def _change(topic: str, pair: MethodPair) -> str:
    if pair.a is None or pair.b is None:
        return f"only in {'A' if pair.a else 'B'}"
    a, b = pair.a.figures, pair.b.figures
    if topic == "delegation":
        return _delegation(a, b)
    if topic == "accuracy":
        return _accuracy(pair.a, pair.b)
    if topic == "size":
        return with_share(a.bytes, b.bytes, byte_size)
    if topic == "memory":
        return _memory(pair.a, pair.b)
    if topic == "loading":
        return _loading(pair.a, pair.b)
    return _time(pair.a, pair.b)


def _loading(a: MethodFacts, b: MethodFacts) -> str:
    if a.owner.plan is None or b.owner.plan is None:
        return UNKNOWN
    in_a = {row.name for row in operators(a.owner)}
    in_b = {row.name for row in operators(b.owner)}
    changes = [f"+{name}" for name in sorted(in_b - in_a)]
    changes += [f"−{name}" for name in sorted(in_a - in_b)]
    return some(changes) or "the same to link"


def _memory(a: MethodFacts, b: MethodFacts) -> str:
    change = with_share(a.ram_bytes, b.ram_bytes, byte_size)
    if change != UNKNOWN and None in (a.figures.scratch_bytes, b.figures.scratch_bytes):
        return f"{change}, apart from unknown scratch"
    return change


def _time(a: MethodFacts, b: MethodFacts) -> str:
    origins = {row.origin for row in (*a.times.rows, *b.times.rows)}
    if len(origins) > 1:
        return "not compared: only one is from an ETDump"
    if a.figures.ticks is not None:
        return with_share(a.figures.ticks, b.figures.ticks, "{:,} ticks".format)
    return with_share(a.figures.seconds, b.figures.seconds, duration)


def _sign(change: float) -> str:
    return "+" if change > 0 else "−"


def signed(change: float, write: Callable[[float], str]) -> str:
    return _sign(change) + write(abs(change))


def with_share(a: float | None, b: float | None, write: Callable[[float], str]) -> str:
    if a is None or b is None:
        return UNKNOWN
    if a == b:
        return SAME
    change = signed(b - a, write)
    return f"{change} ({_sign(b - a)}{abs(b - a) / a:.1%})" if a else change


def _delegation(a: Figures, b: Figures) -> str:
    if a.delegates is None or b.delegates is None:
        return UNKNOWN
    phrases = []
    if more := b.delegates - a.delegates:
        phrases.append(_sign(more) + counted(abs(more), "delegate"))
    if a.ops_outside is None or b.ops_outside is None:
        return ", ".join(phrases) or "as many delegates"
    if more := b.ops_outside - a.ops_outside:
        phrases.append(f"{_sign(more)}{counted(abs(more), 'op')} outside")
    in_both = f"{counted(a.delegates, 'delegate')} and {counted(a.ops_outside, 'op')} outside"
    return ", ".join(phrases) or f"{in_both}, in both"


def _accuracy(a: MethodFacts, b: MethodFacts) -> str:
    sqnr_a, sqnr_b = a.figures.sqnr, b.figures.sqnr
    if sqnr_a is not None and sqnr_b is not None:
        change = sqnr_b - sqnr_a
        return SAME if round(change, 1) == 0 else signed(change, decibels)
    if sqnr_b is not None and seems_float(a):
        return "only B is quantized"
    if sqnr_a is not None and seems_float(b):
        return "only A is quantized"
    return UNKNOWN
