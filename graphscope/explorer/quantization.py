"""The inspector's rows on quant args, with per-channel scales as a range and a small plot."""

from collections.abc import Iterator
from itertools import islice, pairwise
from math import isfinite, prod
from typing import NamedTuple

from graphscope.analysis.quant import QuantArgs, quant_args, quant_op
from graphscope.explorer.spans import Row, Span, clipped, link
from graphscope.explorer.step_graphs import Located
from graphscope.model import Node, Plain, Ref, printed, refs

ORIGINS = {"annotation": "(annotated)", "observer": "(observer)", "folded": "(folded into meta)"}
MOST_NEIGHBOURS = 48
BARS = 64
HEIGHT = 28


class _Neighbour(NamedTuple):
    role: str
    node: Node | None
    wanted: str
    """The quant op that says something about this tensor."""


class _Range(NamedTuple):
    least: float
    greatest: float


def quantization_rows(found: Located) -> Iterator[Row]:
    """Its own args, then those of the dequantize nodes before it and the quantize nodes after."""
    node = found.node
    for args in quant_args(node, found.graph):
        yield args.role, _lines(found, args)
    if quant_op(node) or node.op == "output":
        return
    for role, other, wanted in islice(_neighbours(found), MOST_NEIGHBOURS):
        if other is None or quant_op(other) != wanted:
            continue
        # A quantize may also read this node as its scale.
        if wanted == "quantize" and other.operands[:1] != (node.name,):
            continue
        for args in quant_args(other, found.graph)[:1]:
            yield role, _lines(found, args)


def _neighbours(found: Located) -> Iterator[_Neighbour]:
    by_name = found.graph.by_name
    for parameter, value in found.node.arguments().items():
        for ref in refs(value):
            yield _Neighbour(parameter, by_name.get(ref), "dequantize")
    for user in found.graph.users[found.node.name]:
        yield _Neighbour("output", by_name[user], "quantize")


def _lines(found: Located, args: QuantArgs) -> list[Span]:
    """A few short lines, without what is not known."""
    lines: list[list[Span]] = []
    for phrases in (_type_phrases(args), _granularity_phrases(args)):
        if phrases:
            lines.append([", ".join(phrases)])
    if args.scale is not None:
        lines.append(["scale ", *_numbers(found, args.scale)])
    if args.zero_point is not None:
        lines.append(["zero point ", *_numbers(found, args.zero_point)])
    if args.shared_with is not None:
        lines.append([f"shared with {_text(args.shared_with)}"])
    if args.origin in ORIGINS:
        lines.append([ORIGINS[args.origin]])
    spans: list[Span] = []
    for line in lines:
        if spans:
            spans.append("\n")
        spans += line
    return spans


def _type_phrases(args: QuantArgs) -> list[str]:
    phrases = []
    if args.dtype is not None:
        phrases.append(_text(args.dtype))
    if args.quant_min is not None:
        phrases.append(f"range {args.quant_min}…{args.quant_max}")
    return phrases


def _granularity_phrases(args: QuantArgs) -> list[str]:
    phrases = []
    if args.dynamic:
        phrases.append("dynamic")
    if args.granularity != "tensor":
        phrases.append(f"per {args.granularity}")
    if args.axis is not None:
        phrases.append(f"axis {_text(args.axis)}")
    if args.group_size is not None:
        phrases.append(f"size {_text(args.group_size)}")
    return phrases


def _numbers(found: Located, value: Plain) -> list[Span]:
    """One number, a list of them, or the node that holds or computes them."""
    holder = found.graph.by_name.get(value) if isinstance(value, Ref) else None
    if holder is None:
        return spread(value) or [_text(value)]
    name = link(holder.name, node={found.side: found.prefix + holder.name})
    constant = holder.constant
    known = spread(constant.values, constant.outline, constant.shape) if constant else []
    return [*known, "\nin " if known else "", name]


def spread(
    values: Plain, outline: Plain = None, shape: tuple[int | str, ...] | None = None
) -> list[Span]:
    """The range of a list of numbers and a plot of it, from the numbers or from their outline.

    An outline holds the least and the greatest of each run of numbers, in turns.
    """
    numbers = list(_flat(values))
    if numbers:
        count = len(numbers)
        runs = _runs(numbers)
    else:
        count = prod(size for size in shape or () if isinstance(size, int))
        numbers = list(_flat(outline))
        runs = list(map(_Range, numbers[::2], numbers[1::2]))
    if not runs:
        return []
    low = min(run.least for run in runs)
    high = max(run.greatest for run in runs)
    if low == high:
        return [f"{_text(low)} (all {count:,})" if count > 1 else _text(low)]
    text = f"{low:.4g}…{high:.4g} ({count:,} values)"
    if not all(map(isfinite, numbers)):
        return [f"{text}, not all finite"]
    return [f"{text}\n", {"svg": _plot(runs, min(low, 0), max(high, 0)), "text": text}]


def _runs(numbers: list[float]) -> list[_Range]:
    bars = min(len(numbers), BARS)
    cuts = [bar * len(numbers) // bars for bar in range(bars + 1)]
    runs = [numbers[start:stop] for start, stop in pairwise(cuts)]
    return [_Range(min(run), max(run)) for run in runs]


def _plot(runs: list[_Range], low: float, high: float) -> str:
    """A bar from zero for each run of values, pale between the run's least and greatest."""

    def y_of(value: float) -> str:
        return f"{HEIGHT * (high - value) / (high - low):.1f}"

    def path(bars: str, opacity: float) -> str:
        return f'<path d="{bars}" stroke="currentColor" stroke-width=".8" opacity="{opacity}"/>'

    pale = ""
    solid = ""
    for x, run in enumerate(runs):
        pale += f"M{x}.5 {y_of(min(run.least, 0))}V{y_of(max(run.greatest, 0))}"
        solid += f"M{x}.5 {y_of(min(run.greatest, 0))}V{y_of(max(run.least, 0))}"
    content = path(pale, 0.4) + path(solid, 1)
    return f'<svg viewBox="0 0 {len(runs)} {HEIGHT}" preserveAspectRatio="none">{content}</svg>'


def _flat(value: Plain) -> Iterator[float]:
    if isinstance(value, tuple):
        for item in value:
            yield from _flat(item)
    elif isinstance(value, int | float):
        yield value


def _text(value: Plain) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return clipped(value if isinstance(value, str) else printed(value))
