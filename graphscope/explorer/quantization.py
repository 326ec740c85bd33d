"""The inspector's rows on quant args, with per-channel scales as a range and a small plot."""

from collections.abc import Iterator, Sequence
from math import isfinite, prod

from graphscope.analysis.quant import QuantArgs, quant_args, quant_op
from graphscope.explorer.spans import Row, Span, clipped, link
from graphscope.explorer.step_graphs import Located
from graphscope.model import Plain, Ref, printed, refs

ORIGINS = {"annotation": "(annotated)", "observer": "(observer)", "folded": "(folded into meta)"}
MOST_NEIGHBOURS = 48
BARS = 64
HEIGHT = 28


def quantization_rows(found: Located) -> Iterator[Row]:
    """Its own args, then those of the dequantize nodes before it and the quantize nodes after."""
    node, by_name = found.node, found.graph.by_name
    for args in quant_args(node, found.graph):
        yield args.role, _lines(found, args)
    if quant_op(node) or node.op == "output":
        return
    around = [
        (parameter, by_name.get(ref), "dequantize")
        for parameter, value in node.arguments().items()
        for ref in refs(value)
    ]
    around += [("output", by_name[user], "quantize") for user in found.graph.users[node.name]]
    for role, other, kind in around[:MOST_NEIGHBOURS]:
        reads_it = other and (kind == "dequantize" or other.operands[:1] == (node.name,))
        if other and reads_it and quant_op(other) == kind:
            for args in quant_args(other, found.graph)[:1]:
                yield role, _lines(found, args)


def _lines(found: Located, args: QuantArgs) -> list[Span]:
    """A few short lines, without what is not known."""

    def line(*facts: tuple[str, Plain]) -> list[Span]:
        known = [f"{word}{_text(value)}" for word, value in facts if value is not None]
        return [", ".join(known)] if known else []

    limits = None if args.quant_min is None else f"{args.quant_min}…{args.quant_max}"
    lines = (
        line(("", args.dtype), ("range ", limits)),
        line(
            ("", "dynamic" if args.dynamic else None),
            ("per ", None if args.granularity == "tensor" else args.granularity),
            ("axis ", args.axis),
            ("size ", args.group_size),
        ),
        _numbers(found, "scale", args.scale),
        _numbers(found, "zero point", args.zero_point),
        line(("shared with ", args.shared_with)),
        line(("", ORIGINS.get(args.origin))),
    )
    return [span for spans in lines if spans for span in ("\n", *spans)][1:]


def _numbers(found: Located, word: str, value: Plain) -> list[Span]:
    """One number, a list of them, or the node that holds or computes them."""
    if value is None:
        return []
    holder = found.graph.by_name.get(value) if isinstance(value, Ref) else None
    if holder is None:
        return [f"{word} ", *(spread(value) or [_text(value)])]
    name = link(holder.name, node={found.side: found.prefix + holder.name})
    held = holder.constant
    known = spread(held.values, held.outline, held.shape) if held else []
    return [f"{word} ", *known, "\nin " if known else "", name]


def spread(
    values: Plain, outline: Plain = None, shape: tuple[int | str, ...] | None = None
) -> list[Span]:
    """The range of a list of numbers and a plot of it, from the numbers or from their outline."""
    numbers, ends = list(_flat(values)), list(_flat(outline))
    count = len(numbers) or prod(size for size in shape or () if isinstance(size, int))
    if numbers:
        bars = min(count, BARS)
        runs = (numbers[at * count // bars : (at + 1) * count // bars] for at in range(bars))
        ends = [end for run in runs for end in (min(run), max(run))]
    if not ends:
        return []
    low, high = min(ends), max(ends)
    if low == high:
        return [_text(low) + (f" (all {count:,})" if count > 1 else "")]
    text = f"{low:.4g}…{high:.4g} ({count:,} values)"
    if not all(map(isfinite, numbers or ends)):
        return [f"{text}, not all finite"]
    plot = _plot(list(zip(ends[::2], ends[1::2], strict=True)), min(low, 0), max(high, 0))
    return [f"{text}\n", {"svg": plot, "text": text}]


def _plot(outline: Sequence[tuple[float, float]], low: float, high: float) -> str:
    """A bar from zero for each run of values, pale between the run's least and greatest."""

    def bars(opacity: float, ends: Iterator[tuple[float, float]]) -> str:
        heights = ((HEIGHT * (high - end) / (high - low) for end in pair) for pair in ends)
        path = "".join(f"M{at}.5 {a:.1f}V{b:.1f}" for at, (a, b) in enumerate(heights))
        return f'<path d="{path}" stroke="currentColor" stroke-width=".8" opacity="{opacity}"/>'

    reach = bars(0.4, ((min(least, 0), max(most, 0)) for least, most in outline))
    shared = bars(1, ((min(most, 0), max(least, 0)) for least, most in outline))
    box = f"0 0 {len(outline)} {HEIGHT}"
    return f'<svg viewBox="{box}" preserveAspectRatio="none">{reach}{shared}</svg>'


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
