"""Mends what Graphviz's shortest edges leave ugly: sideways drift, and needless bends."""

from itertools import groupby, pairwise

from graphscope.drawing.layout.ranks import Hop, Ranking
from graphscope.drawing.layout.strips import GAP

_PLAY = 200


def tidy(ranking: Ranking, blocks: int, xs: list[int]) -> list[int]:
    """Keeps the order within each rank, and starts the result at zero."""
    xs = list(xs)
    rows: list[list[int]] = [[] for _ in range(ranking.last + 1)]
    for vertex in sorted(range(len(xs)), key=xs.__getitem__):
        rows[ranking.ranks[vertex]].append(vertex)
    _stop_drift(ranking, [row for row in rows if row], xs)
    if rows[0] and len(rows[-1]) == 1:
        # An exit under an entry keeps a stack of like layers from becoming a staircase.
        (only,) = rows[-1]
        xs[only] = min((xs[entry] for entry in rows[0]), key=lambda x: abs(x - xs[only]))
    _straighten_lanes(ranking, blocks, rows, xs)
    left = min((x - width // 2 for x, width in zip(xs, ranking.widths, strict=True)), default=0)
    return [x - left for x in xs]


def _stop_drift(ranking: Ranking, rows: list[list[int]], xs: list[int]) -> None:
    """Straight edges can lead a long graph ever further sideways. This calls it back."""
    widths = ranking.widths
    spans = [(xs[r[0]] - widths[r[0]] // 2, xs[r[-1]] + widths[r[-1]] // 2) for r in rows]
    room = max((right - left for left, right in spans), default=0) * 5 // 4 + _PLAY
    shift = 0
    low, high = spans[0] if spans else (0, 0)
    for row, (left, right) in zip(rows, spans, strict=True):
        if max(high, right + shift) - min(low, left + shift) > room:
            shift = (low + high) // 2 - (left + right) // 2
        low, high = min(low, left + shift), max(high, right + shift)
        for vertex in row:
            xs[vertex] += shift


def _straighten_lanes(ranking: Ranking, blocks: int, rows: list[list[int]], xs: list[int]) -> None:
    """A piece of lane with a bend at both ends lines up with one of them, where there is room."""
    widths = ranking.widths
    on_left = {right: left for row in rows for left, right in pairwise(row)}
    on_right = {left: right for right, left in on_left.items()}

    def fits(lane: int, x: int) -> bool:
        left, right = on_left.get(lane), on_right.get(lane)
        return (left is None or xs[left] + widths[left] // 2 + GAP <= x) and (
            right is None or x <= xs[right] - widths[right] // 2 - GAP
        )

    leaving = {hop.upper: hop for hop in ranking.hops}
    trunks: dict[int, list[Hop]] = {}
    for hop in ranking.hops:
        if hop.lower >= blocks and hop.lower in leaving:
            trunks.setdefault(hop.net, []).append(hop)
    for trunk in trunks.values():
        for segment in [list(hops) for _, hops in groupby(trunk, lambda hop: xs[hop.lower])]:
            first, last = segment[0], leaving[segment[-1].lower]
            ends = (
                xs[first.upper] + (first.upper_port or 0),
                xs[last.lower] + (last.lower_port or 0),
            )
            for x in ends if xs[first.lower] not in ends else ():
                if all(fits(hop.lower, x) for hop in segment):
                    for hop in segment:
                        xs[hop.lower] = x
                    break
